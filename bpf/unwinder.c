#include "bpf/unwinder.h"

#include "bpf/loader.h"
#include "libutil/clock.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * A timer that is still being served when it is next due skips that sample. So a walk may take half
 * of the time between two samples, after the part that the interrupt itself may need.
 */
#define INTERRUPT_NS 50000
#define ASSUMED_RATE 2000 /* It stands in for a rate that is not known. */
#define LONGEST_WALK_NS (2 * OP_MS)

struct op_unwinder {
	/* Each event has a program, which writes to its rings. They share their other maps. */
	struct op_bpf programs[OP_MOST_EVENTS];
	struct op_rule_table *table;
	struct op_walk_totals *totals;
	size_t cpus;
	uint64_t bytes;
};

#ifdef HAVE_BPF_UNWINDER
#include <bpf/libbpf.h>

static bool attach(void *context, uint32_t event, uint32_t cpu, int fd, bool is_output)
{
	const struct op_bpf *bpf = &((struct op_unwinder *)context)->programs[event];

	return is_output ? op_bpf_send_to(bpf, cpu, fd)
			 : !ioctl(fd, PERF_EVENT_IOC_SET_BPF, op_bpf_program(bpf, "on_sample"));
}

static void *map_memory(const struct op_bpf *bpf, const char *name, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_object__find_map_fd_by_name(bpf->object, name), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* `first` is the program whose maps this one shares, or NULL. */
static struct op_error *load(struct op_unwinder *unwinder, struct op_bpf *bpf,
			     const struct op_bpf *first)
{
	static const char *const shared[] = { "rules", "workspaces", "totals" };

	OP_TRY(op_bpf_open(bpf, OP_BPF_UNWIND));
	for (size_t i = 0; i < OP_LEN(shared); i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(bpf->object, shared[i]);

		if (!bpf_map__max_entries(map))
			bpf_map__set_max_entries(map, (uint32_t)unwinder->cpus);
		if (first)
			bpf_map__reuse_fd(
				map, bpf_object__find_map_fd_by_name(first->object, shared[i]));
		else
			unwinder->bytes +=
				(uint64_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	}
	return op_bpf_finish_loading(bpf);
}

static struct op_error *load_all(struct op_unwinder *unwinder, struct op_sampling *sampling,
				 uint32_t depth)
{
	const struct op_bpf *first = NULL;
	uint64_t rate = 0;

	unwinder->cpus = (size_t)OP_MAX(libbpf_num_possible_cpus(), 1);
	OP_EACH (event, *sampling->events) {
		struct op_bpf *bpf = &unwinder->programs[event - sampling->events->at];

		if (!op_takes_attachments(event))
			continue;
		OP_TRY(load(unwinder, bpf, first));
		first = first ? first : bpf;
		rate += event->rate ? event->rate : ASSUMED_RATE;
	}
	if (!first)
		return op_fail("none of the events can run a BPF program");
	unwinder->table = map_memory(first, "rules", sizeof *unwinder->table);
	unwinder->totals = map_memory(first, "totals", unwinder->cpus * sizeof *unwinder->totals);
	if (!unwinder->table || !unwinder->totals)
		return op_fail_errno("cannot map its tables");
	unwinder->table->depth = OP_MIN(depth, OP_MOST_WALKED);
	unwinder->table->most_ns = (uint32_t)OP_MIN(
		(OP_MAX(OP_SECOND / rate, INTERRUPT_NS) - INTERRUPT_NS) / 2, LONGEST_WALK_NS);
	unwinder->table->stack_bytes = sampling->stack_size & ~7U;
	unwinder->table->page_size = (uint32_t)getpagesize();
	sampling->attacher = (struct op_attacher){ attach, unwinder };
	return NULL;
}
#else
static struct op_error *load_all(struct op_unwinder *unwinder, struct op_sampling *sampling,
				 uint32_t depth)
{
	(void)unwinder, (void)sampling, (void)depth;
	return op_fail("opscope was built without it");
}
#endif

struct op_error *op_unwinder_open(struct op_sampling *sampling, uint32_t depth,
				  struct op_unwinder **out)
{
	struct op_unwinder *unwinder = OP_NEW(struct op_unwinder);
	struct op_error *err = load_all(unwinder, sampling, depth);

	if (err)
		op_unwinder_free(unwinder);
	else
		*out = unwinder;
	return err;
}

void op_unwinder_free(struct op_unwinder *unwinder)
{
	if (!unwinder)
		return;
	if (unwinder->table)
		munmap(unwinder->table, sizeof *unwinder->table);
	if (unwinder->totals)
		munmap(unwinder->totals, unwinder->cpus * sizeof *unwinder->totals);
	for (size_t i = 0; i < OP_MOST_EVENTS; i++)
		op_bpf_close(&unwinder->programs[i]);
	free(unwinder);
}

struct op_walk_totals op_unwinder_totals(const struct op_unwinder *unwinder)
{
	struct op_walk_totals sum = { 0 };

	for (size_t cpu = 0; unwinder && cpu < unwinder->cpus; cpu++) {
		sum.cpu_ns += unwinder->totals[cpu].cpu_ns;
		sum.walks += unwinder->totals[cpu].walks;
		sum.misses += unwinder->totals[cpu].misses;
	}
	return sum;
}

uint64_t op_unwinder_bytes(const struct op_unwinder *unwinder)
{
	return unwinder ? unwinder->bytes : 0;
}

void op_unwinder_thin(struct op_unwinder *unwinder, unsigned one_in)
{
	unwinder->table->one_in = one_in;
}

struct op_rule_table *op_unwinder_table(struct op_unwinder *unwinder)
{
	return unwinder->table;
}
