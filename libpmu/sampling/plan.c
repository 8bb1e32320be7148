#include "libpmu/sampling/plan.h"

#include "libpmu/sampling/prepare.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)
#define USER_REGS 0xff01ffULL /* ax to ip, and r8 to r15 */
#elif defined(__aarch64__)
#define USER_REGS 0x1ffffffffULL /* x0 to x30, sp and pc */
#else
#error "opscope records on x86-64 and arm64"
#endif

/*
 * A ring of the side band has the first size, which holds over a second of 1000 new processes a
 * second. With many CPUs the rings share the second, and each still has the third.
 */
#define SIDE_BAND_RING_SIZE OP_MIB
#define SHARED_RING_BYTES (8 * OP_MIB)
#define LEAST_SHARE (128 * OP_KIB)
#define ALL_RINGS_LIMIT (512 * OP_MIB)
#define PROBE_RING_SIZE (8 * OP_MIB)
/* The samples a second that are assumed of an event whose rate is not known. */
#define UNKNOWN_RATE 50000

/*
 * `follows_task` is false for a CPU-wide probe. `is_held` keeps the exec from enabling the event.
 */
static void set_common(const struct op_sampler *sampler, struct perf_event_attr *attr,
		       bool follows_task, bool is_held)
{
	attr->disabled = 1;
	attr->inherit = follows_task && sampler->how.pid >= 0;
	attr->enable_on_exec = follows_task && sampler->how.from_exec && !is_held;
	attr->use_clockid = attr->sample_id_all = attr->watermark = 1;
	attr->clockid = CLOCK_MONOTONIC;
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr->read_format =
		PERF_FORMAT_TOTAL_TIME_ENABLED | (sampler->with_lost_count ? OP_FORMAT_LOST : 0);
}

static void ask_for_stack(const struct op_sampling *how, struct perf_event_attr *attr)
{
	if (how->unwind != OP_UNWIND_NONE) {
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr->exclude_callchain_kernel |= attr->exclude_kernel;
	}
	if (how->unwind == OP_UNWIND_CFI) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->exclude_callchain_user = 1;
		attr->sample_regs_user = USER_REGS;
		attr->sample_stack_user = OP_MIN(how->stack_size & ~7U, UINT16_MAX & ~7U);
	}
}

struct perf_event_attr op_event_attr(const struct op_sampler *sampler, const struct op_event *event)
{
	const struct op_sampling *how = &sampler->how;
	struct perf_event_attr attr = event ? event->attr
					    : (struct perf_event_attr){
						      .type = PERF_TYPE_SOFTWARE,
						      .config = PERF_COUNT_SW_DUMMY,
						      .exclude_kernel = 1,
						      .exclude_hv = 1,
					      };

	set_common(sampler, &attr, true, event && how->starts_held);
	if (!event) {
		attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
		attr.mmap_data = how->with_data;
#ifdef PERF_ATTR_SIZE_VER7
		attr.cgroup = sampler->with_cgroups;
#endif
		return attr;
	}
	/* A software event with a fixed period would fire every time if it carried the period. */
	attr.sample_type |= PERF_SAMPLE_IP | (attr.freq ? PERF_SAMPLE_PERIOD : 0) |
			    (sampler->with_cgroups ? OP_SAMPLE_CGROUP : 0);
	if (how->with_data)
		attr.sample_type |=
			PERF_SAMPLE_ADDR | (op_event_gives_data(event) && !op_is_fault(&attr)
						    ? PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC
						    : 0);
	if (op_has_attachments(how, event)) {
		attr.sample_type |=
			PERF_SAMPLE_IDENTIFIER | (how->unwind ? PERF_SAMPLE_CALLCHAIN : 0);
		attr.exclude_callchain_kernel |= attr.exclude_kernel;
		attr.exclude_callchain_user = 1;
		return attr;
	}
	ask_for_stack(how, &attr);
	/* The chain of frame pointers leads to other stacks, and starts with no skid. */
	attr.exclude_callchain_user &= event->kind == OP_EVENT_WAIT;
	return attr;
}

struct perf_event_attr op_attachment_attr(void)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_BPF_OUTPUT,
					 .sample_period = 1,
					 .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW,
					 .use_clockid = 1,
					 .clockid = CLOCK_MONOTONIC };
}

struct perf_event_attr op_probe_attr(const struct op_sampler *sampler, const struct op_probe *probe)
{
	struct perf_event_attr attr = probe->attr;

	set_common(sampler, &attr, !probe->is_cpu_wide, sampler->how.starts_held);
	attr.sample_period = 1;
	attr.sample_type |= PERF_SAMPLE_IDENTIFIER;
	/* An exec cannot enable a CPU-wide probe, so that kind starts enabled instead. */
	attr.disabled = !probe->is_cpu_wide || !sampler->how.from_exec || sampler->how.starts_held;
	if (probe->with_stack) {
		attr.sample_type |= PERF_SAMPLE_IP;
		attr.exclude_callchain_kernel = 1;
		ask_for_stack(&sampler->how, &attr);
	}
	return attr;
}

uint64_t op_size_ring(const struct op_sampler *sampler, const struct op_event *event,
		      struct op_channel *channel, struct perf_event_attr *attr)
{
	const struct op_sampling *how = &sampler->how;
	uint64_t usual = (how->with_data ? 72 : 48) + (attr->branch_sample_type ? 1024 : 0) +
			 (how->unwind ? 512 : 0) + attr->sample_stack_user;
	uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_CONF), size = (uint64_t)getpagesize();
	uint64_t wanted =
		OP_MIN(OP_MAX(SHARED_RING_BYTES / cpus, LEAST_SHARE), SIDE_BAND_RING_SIZE);
	uint64_t share =
		event ? OP_MIN(ALL_RINGS_LIMIT / how->events->len / cpus / 2, 32 * OP_MIB) : 0;

	channel->longest_record = event ? usual + (how->unwind ? 2 * OP_KIB : 64) : PATH_MAX + 256;
	if (op_has_attachments(how, event)) {
		/* Few samples need a copy, and that has only the used part of the stack. */
		channel->longest_record = how->unwind ? UINT16_MAX : 32 * OP_KIB;
		/* A sample without a stack carries one script frame, in about 96 bytes. */
		usual += how->unwind ? how->stack_size / 4 : 96;
	}
	if (event && how->ring_samples) {
		wanted = how->ring_samples * usual;
	} else if (op_has_attachments(how, event) && how->unwind) {
		wanted = OP_MAX(
			wanted,
			OP_MIN((event->rate ? event->rate : UNKNOWN_RATE) / 5 * usual, share));
	} else if (event) {
		/* A ring holds 1 s of samples, or 100 ms with stack copies, and at least 120. */
		uint64_t samples = (event->rate ? event->rate : UNKNOWN_RATE) /
				   (attr->sample_stack_user ? 10 : 1);

		wanted = OP_MAX(samples, 120) * usual;
		wanted = OP_MAX(wanted, 256 * OP_KIB);
		wanted = OP_MIN(wanted, share);
	}
	while (size < wanted >> sampler->shrink || size < 2 * channel->longest_record)
		size *= 2;
	if (!event)
		attr->wakeup_watermark = 1;
	else if (how->watershed && how->watershed * usual < size)
		attr->wakeup_watermark = (uint32_t)(size - how->watershed * usual);
	else
		attr->wakeup_watermark =
			(uint32_t)(size / (event->rate && size >= event->rate * usual ? 2 : 4));
	return size;
}

uint64_t op_size_probe_ring(const struct op_sampler *sampler, struct op_channel *channel,
			    struct perf_event_attr *attr)
{
	uint64_t wanted = channel->use == OP_FOR_PROBES ? PROBE_RING_SIZE : 4 * PROBE_RING_SIZE;
	uint64_t share = ALL_RINGS_LIMIT / 2 / (uint64_t)sysconf(_SC_NPROCESSORS_CONF),
		 size = (uint64_t)getpagesize();

	channel->longest_record = OP_LONGEST_PROBE_DATA + 2 * OP_KIB + attr->sample_stack_user;
	while (2 * size <= OP_MIN(wanted, share) >> sampler->shrink ||
	       size < 2 * channel->longest_record)
		size *= 2;
	attr->wakeup_watermark = (uint32_t)(size / 8);
	return size;
}
