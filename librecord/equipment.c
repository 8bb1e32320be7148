#include "librecord/equipment.h"

#include "librecord/budget.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define SPARE_FILES 48 /* The descriptors that are needed besides those of the events. */

/* With too few descriptors, the recording would start and then be unable to open binaries. */
static struct op_error *check_file_limit(const struct op_sampling *sampling,
					 const struct op_recording *recording, unsigned per_event)
{
	uint64_t needed = SPARE_FILES + (per_event * sampling->events->len + 1) *
						recording->header.machine.cpu_count;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= needed)
		return NULL;
	return op_remedy(
		op_fail("the limit on open files is %ju, and cannot be raised",
			(uintmax_t)limit.rlim_cur),
		"set it to %" PRIu64 " at the least, with ulimit -n or LimitNOFILE=", needed);
}

/* Rings cannot be smaller than two of their longest records, so a small limit may not hold them. */
static struct op_error *check_rings(const struct op_sampler *sampler,
				    const struct op_recording *recording)
{
	uint64_t bytes = op_sampler_ring_bytes(sampler);
	OP_AUTO_FREE char *size = op_format_size(bytes);

	if (recording->most_bytes && bytes > recording->most_bytes / 2)
		return op_remedy(
			op_fail("the kernel's rings need %s, which is over half of --max-memory",
				size),
			"raise --max-memory, or give fewer events or a smaller --stack-size");
	if (sampler->planned_shrink)
		op_note(recording->notes, "the rings are cut to %s, to fit in max-memory", size);
	if (sampler->shrink > sampler->planned_shrink && sampler->how.pid < 0)
		op_note(recording->notes,
			"warning: the rings are %u times smaller than planned, so samples may be "
			"lost; raise the limit on locked memory (ulimit -l)",
			1U << (sampler->shrink - sampler->planned_shrink));
	return NULL;
}

/* Returns why the sampler could not be opened with the BPF unwinder, or NULL if it was. */
static struct op_error *open_with_unwinder(struct op_equipment *equipment,
					   struct op_sampling sampling,
					   const struct op_recording *recording)
{
	if (geteuid())
		return op_fail("it needs root");
	OP_TRY(check_file_limit(&sampling, recording, 2));
	OP_TRY(op_unwinder_open(&sampling, recording->header.stack_depth, &equipment->unwinder));
	struct op_error *err = op_sampler_open(&sampling, &equipment->sampler);

	if (err) {
		op_unwinder_free(equipment->unwinder);
		equipment->unwinder = NULL;
	}
	return err;
}

/* Says why an event of a resource is not recorded, or returns NULL. The caller frees the text. */
static char *problem_of(const struct op_equipment *equipment, const struct op_event *event)
{
	if (!op_is_resource(event->kind))
		return NULL;
	if (equipment->feed)
		return op_strdup(op_watcher_problem(op_resource_feed_watcher(equipment->feed),
						    op_resource_of(event->kind)));
	return op_format("it needs the BPF unwinder, which is not in use because %s",
			 equipment->why_not_in_kernel ? equipment->why_not_in_kernel
						      : "--unwind chooses another");
}

static struct op_error *check_resources(const struct op_equipment *equipment,
					const struct op_recording *recording)
{
	const struct op_events *events = equipment->sampler->how.events;
	bool has_any = false;

	OP_EACH (event, *events) {
		OP_AUTO_FREE char *problem = problem_of(equipment, event);

		has_any |= !problem;
	}
	OP_EACH (event, *events) {
		OP_AUTO_FREE char *problem = problem_of(equipment, event);

		if (problem && !has_any)
			return op_remedy(op_fail("cannot record %s: %s", event->name, problem),
					 "run as root on Linux 6.1 or later, with --unwind=auto");
		if (problem)
			op_note(recording->notes, "warning: %s is not recorded: %s", event->name,
				problem);
	}
	return NULL;
}

struct op_error *op_equipment_open(struct op_equipment *equipment,
				   const struct op_sampling *sampling,
				   const struct op_recording *recording)
{
	struct op_sampling with_probes = *sampling;

	with_probes.most_ring_bytes = recording->most_bytes / OP_RINGS_DIVISOR;
	OP_TRY(check_file_limit(sampling, recording, 1));
	OP_TRY(op_wait_probes_new(&with_probes, &equipment->waits));
	struct op_error *err =
		recording->unwinding ? open_with_unwinder(equipment, with_probes, recording) : NULL;

	if (err && recording->unwinding == OP_IN_KERNEL)
		return op_remedy(
			op_wrap(err, "cannot unwind in the kernel"),
			"give --unwind=auto or dwarf; bpf needs root, and Linux 6.1 with BTF");
	equipment->why_not_in_kernel = err ? op_strdup(err->message) : NULL;
	op_error_free(err);
	if (!equipment->sampler)
		OP_TRY(op_sampler_open(&with_probes, &equipment->sampler));
	if (equipment->waits && equipment->waits->bpf_error)
		op_note(recording->notes,
			"warning: every switch will copy a stack, which slows a machine that "
			"switches often: %s",
			equipment->waits->bpf_error->message);
	if (equipment->unwinder)
		equipment->feed = op_resource_feed_open(sampling, equipment->unwinder,
							op_recording_window_ns(recording),
							recording->most_cpus * OP_DEFERRED_SHARE);
	/* Its ring wakes the drain as a ring of samples does. */
	if (equipment->feed)
		epoll_ctl(equipment->sampler->sample_poll, EPOLL_CTL_ADD,
			  op_watcher_fd(op_resource_feed_watcher(equipment->feed)),
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
	OP_TRY(check_resources(equipment, recording));
	return check_rings(equipment->sampler, recording);
}

void op_equipment_close(struct op_equipment *equipment)
{
	op_sampler_close(equipment->sampler);
	if (op_resource_feed_close(equipment->feed))
		op_unwinder_free(equipment->unwinder);
	op_wait_probes_free(equipment->waits);
	free(equipment->why_not_in_kernel);
}

void op_equipment_describe(const struct op_equipment *equipment, struct op_list *lines)
{
	struct op_walk_totals totals = op_unwinder_totals(equipment->unwinder);

	OP_EACH (event, *equipment->sampler->how.events) {
		OP_AUTO_FREE char *problem = problem_of(equipment, event);

		if (problem)
			OP_PUSH(*lines, op_format("Not watching %s: %s", event->name, problem));
		unsigned halvings = !problem && op_is_resource(event->kind)
					    ? op_resource_feed_halvings(equipment->feed,
									op_resource_of(event->kind))
					    : 0;

		if (halvings)
			OP_PUSH(*lines,
				op_format(
					"Watching %s for 1/%u of the time, to stay within max-cpu",
					event->name, 1U << halvings));
	}
	if (!equipment->sampler->how.unwind)
		return;
	if (equipment->unwinder)
		OP_PUSH(*lines, op_format("Unwinder: bpf, in the kernel; %" PRIu64 " of %" PRIu64
					  " stacks needed a copy",
					  totals.misses, totals.walks));
	else if (equipment->why_not_in_kernel)
		OP_PUSH(*lines, op_format("Unwinder: dwarf, from copies of stacks; bpf is not in "
					  "use because %s",
					  equipment->why_not_in_kernel));
	else
		OP_PUSH(*lines, op_format("Unwinder: %s, as --unwind says",
					  equipment->sampler->how.unwind == OP_UNWIND_CFI
						  ? "dwarf, from copies of stacks"
						  : "fp, by frame pointers"));
}

struct op_kernel_cost op_equipment_cost(const struct op_equipment *equipment)
{
	const struct op_watcher *watcher =
		equipment->feed ? op_resource_feed_watcher(equipment->feed) : NULL;
	struct op_kernel_cost cost = { op_sampler_ring_bytes(equipment->sampler),
				       op_unwinder_bytes(equipment->unwinder) +
					       (watcher ? op_watcher_bytes(watcher) : 0),
				       op_unwinder_totals(equipment->unwinder).cpu_ns,
				       op_bpf_loading_ns() };

	for (enum op_hook_group group = 0; watcher && group < OP_HOOK_GROUPS; group++) {
		uint64_t hooks_ns = op_watcher_cpu_ns(watcher, group);

		cost.bpf_ns += hooks_ns;
		cost.deferrable_ns += hooks_ns;
	}
	return cost;
}
