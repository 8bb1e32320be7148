#include "bpf/unwinder.h"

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

/* A loaded copy of the unwinder. Each has its own copy of every reader. */
struct copy {
	struct op_bpf bpf;
	enum op_hook_kind hook;
	bool is_used; /* An unused copy only owns the maps. */
};

struct op_unwinder {
	/* Each event has a copy, which writes to its rings, and so has each kind of hook. */
	struct copy copies[OP_MOST_EVENTS + OP_HOOK_KINDS];
	const struct op_bpf *first; /* The copy that owns the tables. */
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
	const struct op_bpf *bpf = &((struct op_unwinder *)context)->copies[event].bpf;

	return is_output ? op_bpf_send_to(bpf, cpu, fd)
			 : !ioctl(fd, PERF_EVENT_IOC_SET_BPF, op_bpf_program(bpf, "on_sample"));
}

/*
 * Loads a copy, or a reader for one. It gets the tables of `unwinder->first`, the workspaces of
 * `peer` and the perf rings of `events`. Any of the three may be NULL, and the maps are then new.
 */
static struct op_error *load(struct op_unwinder *unwinder, struct op_bpf *bpf,
			     enum op_bpf_program which, enum op_hook_kind hook,
			     const struct op_bpf *peer, const struct op_bpf *events)
{
	static const char *const tables[] = { "rules", "totals", "scripts", "workspaces" };

	OP_TRY(op_bpf_open(bpf, which));
	for (size_t i = 0; i < OP_LEN(tables); i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(bpf->object, tables[i]);
		const struct op_bpf *owner = i + 1 < OP_LEN(tables) ? unwinder->first : peer;

		if (!bpf_map__max_entries(map))
			bpf_map__set_max_entries(map, (uint32_t)unwinder->cpus);
		if (owner)
			op_bpf_share_map(bpf, owner, tables[i]);
		else
			unwinder->bytes +=
				(uint64_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	}
	if (peer) {
		op_bpf_share_map(bpf, peer, "resource_ring");
		op_bpf_share_map(bpf, peer, "resource_state");
	}
	if (events)
		op_bpf_share_map(bpf, events, "outputs");
	struct bpf_program *for_hooks =
		bpf_object__find_program_by_name(bpf->object, "on_resource");

	bpf_program__set_autoload(bpf_object__find_program_by_name(bpf->object, "on_sample"),
				  !hook);
	bpf_program__set_autoload(for_hooks, hook);
	if (hook == OP_HOOK_KPROBE)
		bpf_program__set_type(for_hooks, BPF_PROG_TYPE_KPROBE);
	return op_bpf_finish_loading(bpf);
}

static int entry_of(const struct op_bpf *bpf, enum op_hook_kind hook)
{
	return op_bpf_program(bpf, hook ? "on_resource" : "on_sample");
}

struct op_error *op_unwinder_add_hook(struct op_unwinder *unwinder, enum op_hook_kind hook,
				      const struct op_bpf *hooks, int *program)
{
	struct copy *copy = &unwinder->copies[OP_MOST_EVENTS + hook];

	OP_TRY(load(unwinder, &copy->bpf, OP_BPF_UNWIND, hook, hooks, NULL));
	copy->hook = hook;
	copy->is_used = true;
	*program = entry_of(&copy->bpf, hook);
	return NULL;
}

struct op_error *op_unwinder_add_reader(struct op_unwinder *unwinder,
					enum op_runtime_number runtime)
{
	for (size_t i = 0; i < OP_LEN(unwinder->copies) && !unwinder->has_reader[runtime]; i++) {
		const struct copy *copy = &unwinder->copies[i];
		OP_AUTO(op_bpf_close) struct op_bpf reader = { 0 };

		if (!copy->is_used)
			continue;
		OP_TRY(load(unwinder, &reader, OP_BPF_READERS + runtime, copy->hook, &copy->bpf,
			    &copy->bpf));
		if (!op_bpf_set(&copy->bpf, "readers", runtime,
				&(int){ entry_of(&reader, copy->hook) }))
			return op_fail_errno("the kernel refuses a tail call");
	}
	unwinder->has_reader[runtime] = true;
	return NULL;
}

static struct op_error *load_all(struct op_unwinder *unwinder, struct op_sampling *sampling,
				 uint32_t depth)
{
	uint64_t rate = 0;

	unwinder->cpus = (size_t)OP_MAX(libbpf_num_possible_cpus(), 1);
	OP_EACH (event, *sampling->events) {
		struct copy *copy = &unwinder->copies[event - sampling->events->at];

		copy->is_used = op_takes_attachments(event);
		if (!copy->is_used && (unwinder->first || !op_is_resource(event->kind)))
			continue;
		OP_TRY(load(unwinder, &copy->bpf, OP_BPF_UNWIND, OP_HOOK_NONE, unwinder->first,
			    NULL));
		unwinder->first = unwinder->first ? unwinder->first : &copy->bpf;
		rate += event->rate ? event->rate : ASSUMED_RATE;
	}
	const struct op_bpf *first = unwinder->first;

	if (!first)
		return op_fail("none of the events can run a BPF program");
	unwinder->table = op_bpf_map_memory(first, "rules", sizeof *unwinder->table);
	unwinder->totals =
		op_bpf_map_memory(first, "totals", unwinder->cpus * sizeof *unwinder->totals);
	unwinder->scripts = op_bpf_map_memory(first, "scripts", sizeof *unwinder->scripts);
	if (!unwinder->table || !unwinder->totals || !unwinder->scripts ||
	    getrandom(&unwinder->scripts->seed, sizeof unwinder->scripts->seed, 0) < 0)
		return op_fail_errno("cannot map its tables");
	unwinder->table->depth = OP_MIN(depth, OP_MOST_WALKED);
	unwinder->table->most_ns = (uint32_t)OP_MIN(
		(OP_MAX(OP_SECOND / OP_MAX(rate, 1), INTERRUPT_NS) - INTERRUPT_NS) / 2,
		LONGEST_WALK_NS);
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
	for (size_t i = 0; i < OP_LEN(unwinder->copies); i++)
		op_bpf_close(&unwinder->copies[i].bpf);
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
