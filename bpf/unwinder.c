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
	bool has_reader[OP_RUNTIME_COUNT];
	struct op_rule_table *table;
	struct op_script_table *scripts;
	struct op_walk_totals *totals;
	size_t cpus;
	uint64_t bytes;
};

#ifdef HAVE_BPF_UNWINDER
#include <bpf/libbpf.h>
#include <sys/random.h>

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
static void share_maps(struct op_unwinder *unwinder, struct op_bpf *bpf, const struct op_bpf *first)
{
	static const char *const shared[] = { "rules", "workspaces", "totals", "scripts" };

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
}

/* Each event's program gets its own copy of the reader, which writes to that event's rings. */
struct op_error *op_unwinder_add_reader(struct op_unwinder *unwinder,
					enum op_runtime_number runtime)
{
	for (size_t i = 0; i < OP_MOST_EVENTS && !unwinder->has_reader[runtime]; i++) {
		const struct op_bpf *bpf = &unwinder->programs[i];
		OP_AUTO(op_bpf_close) struct op_bpf reader = { 0 };

		if (!bpf->object)
			continue;
		OP_TRY(op_bpf_open(&reader, OP_BPF_READERS + runtime));
		share_maps(unwinder, &reader, bpf);
		bpf_map__reuse_fd(bpf_object__find_map_by_name(reader.object, "outputs"),
				  bpf_object__find_map_fd_by_name(bpf->object, "outputs"));
		OP_TRY(op_bpf_finish_loading(&reader));
		if (!op_bpf_set(bpf, "readers", runtime,
				&(int){ op_bpf_program(&reader, "on_sample") }))
			return op_fail_errno("the kernel refuses a tail call");
	}
	unwinder->has_reader[runtime] = true;
	return NULL;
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
		OP_TRY(op_bpf_open(bpf, OP_BPF_UNWIND));
		share_maps(unwinder, bpf, first);
		OP_TRY(op_bpf_finish_loading(bpf));
		first = first ? first : bpf;
		rate += event->rate ? event->rate : ASSUMED_RATE;
	}
	if (!first)
		return op_fail("none of the events can run a BPF program");
	unwinder->table = map_memory(first, "rules", sizeof *unwinder->table);
	unwinder->totals = map_memory(first, "totals", unwinder->cpus * sizeof *unwinder->totals);
	unwinder->scripts = map_memory(first, "scripts", sizeof *unwinder->scripts);
	if (!unwinder->table || !unwinder->totals || !unwinder->scripts ||
	    getrandom(&unwinder->scripts->seed, sizeof unwinder->scripts->seed, 0) < 0)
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

struct op_error *op_unwinder_add_reader(struct op_unwinder *unwinder,
					enum op_runtime_number runtime)
{
	(void)runtime;
	return load_all(unwinder, NULL, 0);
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
	if (unwinder->scripts)
		munmap(unwinder->scripts, sizeof *unwinder->scripts);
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

struct op_script_table *op_unwinder_scripts(struct op_unwinder *unwinder)
{
	return unwinder->scripts;
}
