#include "bpf/watcher.h"

#include "bpf/call_kinds.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * About what one run of a hook takes, in a virtual machine with the mitigations for Spectre. Most
 * of that is spent getting to the program, where no clock can be read.
 */
#define RUN_NS 150
#define PRESET_RATE 49 /* The table of paces is for this frequency. */

#define MEMORY (1U << OP_MEMORY)
#define IO (1U << OP_IO)
/* Past this, a sweep ends early. The waits that it leaves are counted when they end. */
#define MOST_SWEPT_BYTES (8 * OP_MIB)
#define SWITCHES (1U << OP_SYNCS | 1U << OP_WAITS)

struct op_watcher {
	struct op_bpf bpf;
	struct op_watching how; /* Its `resources` are those that have no problem. */
	char *problems[OP_RESOURCES];
	bool has_resume_tracepoint;
	/* The last entry is for the hooks that are rare enough to stay attached. */
	OP_VEC(struct bpf_link *) links[OP_HOOK_GROUPS + 1];
	bool has_attached[OP_HOOK_GROUPS + 1]; /* If so, a later failure will pass. */
	struct bpf_link *sweep;
	struct ring_buffer *ring;
	struct op_resource_state *state; /* It is NULL if nothing is watched. */
	struct op_resource_cpu *cpus;
	size_t cpu_count;
	uint64_t bytes;

	op_resource_visitor *visit; /* These two are for the drain that is under way. */
	void *context;
};

static const struct {
	unsigned shift;	       /* The least period, as a power of two. */
	unsigned most_speedup; /* A higher frequency lowers that by at most this. */
	unsigned burst;
	unsigned in_all, for_each_cpu; /* Samples a minute. */
} paces[OP_PACES] = {
	[OP_PACE_MEMORY] = { 18, 2, 256, 0, 600 }, [OP_PACE_IO] = { 18, 3, 64, 0, 300 },
	[OP_PACE_SYNCS] = { 20, 4, 64, 120, 60 },  [OP_PACE_WAITS] = { 22, 4, 64, 0, 600 },
	[OP_PACE_PARKED] = { 22, 4, 32, 60, 120 }, [OP_PACE_TIMERS] = { 24, 4, 48, 60, 30 },
	[OP_PACE_IDLE] = { 27, 4, 8, 30, 15 },
};

void op_watcher_lower_rate(struct op_watcher *watcher, unsigned halvings)
{
	uint64_t rate = watcher->how.rate, cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);

	for (size_t i = 0; watcher->state && i < OP_PACES && paces[i].shift; i++) {
		struct op_pace *pace = &watcher->state->paces[i];
		unsigned speedup = 0;

		while (speedup < paces[i].most_speedup && rate >> (speedup + 1) >= PRESET_RATE)
			speedup++;
		pace->shift = paces[i].shift - speedup;
		pace->halvings = halvings;
		pace->burst = paces[i].burst * (speedup + 1);
		pace->interval_ns = 1 + OP_MINUTE * PRESET_RATE / rate /
						(paces[i].in_all + paces[i].for_each_cpu * cpus);
	}
}

static void give_up(struct op_watcher *watcher, unsigned resources, const char *why)
{
	for (enum op_resource i = 0; i < OP_RESOURCES; i++)
		if (watcher->how.resources & resources & 1U << i)
			watcher->problems[i] = op_strdup(why);
	watcher->how.resources &= ~resources;
	if (watcher->state)
		watcher->state->watched = watcher->how.resources;
}

void op_watcher_lose(struct op_watcher *watcher, const struct op_resource_head *head)
{
	__atomic_add_fetch(&watcher->state->lost[head->resource % OP_RESOURCES],
			   head->weight + head->second_weight, __ATOMIC_RELAXED);
	__atomic_add_fetch(&watcher->state->lost[OP_SYNCS], head->sync_weight, __ATOMIC_RELAXED);
}

#ifdef HAVE_BPF_UNWINDER
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

/* The start of a hook's name gives its group, and so the resources that need it. */
static const struct {
	const char *prefix;
	unsigned users;
} groups[OP_HOOK_GROUPS] = { [OP_MEMORY_HOOKS] = { "memory_", MEMORY },
			     [OP_IO_HOOKS] = { "io_", IO },
			     [OP_SWITCH_HOOKS] = { "switch_", SWITCHES },
			     [OP_WAKER_HOOKS] = { "waker_", 1U << OP_WAITS } };

static enum op_hook_group group_of(const struct bpf_program *program)
{
	enum op_hook_group group = 0;

	while (group < OP_HOOK_GROUPS &&
	       !op_starts_with(bpf_program__name(program), groups[group].prefix))
		group++;
	return group;
}

/* Returns the resources that need a program. */
static unsigned users_of(const struct op_watcher *watcher, const struct bpf_program *program)
{
	const char *name = bpf_program__name(program);
	enum op_hook_group group = group_of(program);

	if (group == OP_SWITCH_HOOKS &&
	    op_ends_with(name, "tracepoint") != watcher->has_resume_tracepoint)
		return 0;
	if (group < OP_HOOK_GROUPS)
		return groups[group].users;
	if (op_starts_with(name, "follow_"))
		return watcher->how.pid < 0 ? 0 : ~0U;
	return op_ends_with(name, "oom_kill") ? MEMORY : ~0U;
}

static struct op_error *load_hooks(struct op_watcher *watcher, struct op_bpf *bpf,
				   unsigned resources)
{
	struct bpf_program *program;
	struct bpf_map *map;

	OP_TRY(op_bpf_open(bpf, OP_BPF_RESOURCES));
	bpf_object__for_each_program(program, bpf->object)
		bpf_program__set_autoload(program, users_of(watcher, program) & resources);
	watcher->bytes = OP_RESOURCE_RING_BYTES;
	bpf_object__for_each_map(map, bpf->object)
	{
		const char *name = bpf_map__name(map);

		if (!strcmp(name, "workspaces") || !strcmp(name, "cpus"))
			bpf_map__set_max_entries(map, (uint32_t)watcher->cpu_count);
		if (!strcmp(name, "resource_ring"))
			bpf_map__set_max_entries(map, OP_RESOURCE_RING_BYTES);
		/* These come with the unwinder's headers, and no hook uses them. */
		if (!strcmp(name, "rules") || !strcmp(name, "scripts"))
			bpf_map__set_autocreate(map, false);
		else
			watcher->bytes +=
				(uint64_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	}
	return op_bpf_finish_loading(bpf);
}

/* One program that the kernel refuses fails them all, so each resource is then tried alone. */
static struct op_error *load_what_works(struct op_watcher *watcher)
{
	if (!op_failed(load_hooks(watcher, &watcher->bpf, watcher->how.resources)))
		return NULL;
	for (unsigned one = 1; one <= watcher->how.resources; one *= 2) {
		OP_AUTO(op_bpf_close) struct op_bpf trial = { 0 };
		struct op_error *err =
			one & watcher->how.resources ? load_hooks(watcher, &trial, one) : NULL;

		if (err)
			give_up(watcher, one, err->message);
		op_error_free(err);
	}
	return load_hooks(watcher, &watcher->bpf, watcher->how.resources);
}

static struct op_error *connect_unwinder(struct op_watcher *watcher, struct op_unwinder *unwinder,
					 enum op_hook_kind hook, const char *map)
{
	int program;

	OP_TRY(op_unwinder_add_hook(unwinder, hook, &watcher->bpf, &program));
	return op_bpf_set(&watcher->bpf, map, 0, &program)
		       ? NULL
		       : op_fail_errno("the kernel refuses a tail call");
}

static uint32_t ask(const struct op_watcher *watcher, enum op_question question, uint64_t first,
		    uint64_t second)
{
	uint64_t arguments[] = { question, first, second };
	struct bpf_test_run_opts run = { sizeof run, .ctx_in = arguments,
					 .ctx_size_in = sizeof arguments };

	return bpf_prog_test_run_opts(op_bpf_program(&watcher->bpf, "answer"), &run) ? 0
										     : run.retval;
}

static int take_record(void *context, void *bytes, size_t size)
{
	struct op_watcher *watcher = context;

	if (!watcher->visit(watcher->context, op_cursor_over(bytes, size)))
		op_watcher_lose(watcher, bytes);
	return 0;
}

/* The compiler often gives the function a suffix. */
static struct bpf_link *attach_to_resume(const struct bpf_program *program)
{
	struct bpf_link *link =
		bpf_program__attach_kprobe(program, false, "finish_task_switch.isra.0");

	return libbpf_get_error(link)
		       ? bpf_program__attach_kprobe(program, false, "finish_task_switch")
		       : link;
}

static bool attach_one(struct op_watcher *watcher, const struct bpf_program *program)
{
	const char *tracepoint = strchr(bpf_program__section_name(program), '/');
	struct bpf_link *link =
		tracepoint ? bpf_program__attach(program) : attach_to_resume(program);

	if (!libbpf_get_error(link)) {
		OP_PUSH(watcher->links[group_of(program)], link);
		return true;
	}
	if (group_of(program) == OP_WAKER_HOOKS || strstr(bpf_program__name(program), "_if_able"))
		return true;
	if (watcher->has_attached[group_of(program)])
		return false;
	OP_AUTO_FREE char *why =
		tracepoint ? op_format("the kernel's tracepoint %s cannot be used: %s",
				       tracepoint + 1, strerror(errno))
			   : op_format("it needs Linux 6.16, or a kprobe on finish_task_switch: %s",
				       strerror(errno));

	give_up(watcher, users_of(watcher, program), why);
	return false;
}

static void detach(struct op_watcher *watcher, enum op_hook_group group)
{
	while (watcher->links[group].len)
		bpf_link__destroy(watcher->links[group].at[--watcher->links[group].len]);
}

/* Returns false if the group should be tried again. */
static bool attach(struct op_watcher *watcher, enum op_hook_group group)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, watcher->bpf.object)
	{
		const char *name = bpf_program__name(program);

		if (group_of(program) == group &&
		    users_of(watcher, program) & watcher->how.resources &&
		    strcmp(name, "sweep") != 0 && strcmp(name, "answer") != 0 &&
		    !attach_one(watcher, program) && group < OP_HOOK_GROUPS) {
			detach(watcher, group);
			return !watcher->has_attached[group];
		}
	}
	return watcher->has_attached[group] = true;
}

static struct op_error *set_up(struct op_watcher *watcher, struct op_unwinder *unwinder)
{
	struct btf *types = btf__load_vmlinux_btf();
	const struct op_bpf *bpf = &watcher->bpf;

	watcher->has_resume_tracepoint =
		!libbpf_get_error(types) && btf__find_by_name(types, "btf_trace_sched_exit_tp") > 0;
	btf__free(types);
	watcher->cpu_count = (size_t)OP_MAX(libbpf_num_possible_cpus(), 1);
	OP_TRY(load_what_works(watcher));
	if (watcher->has_resume_tracepoint || watcher->how.resources & (MEMORY | IO))
		OP_TRY(connect_unwinder(watcher, unwinder, OP_HOOK_TRACEPOINT,
					"tracepoint_unwinder"));
	if (!watcher->has_resume_tracepoint && watcher->how.resources & SWITCHES) {
		struct op_error *err =
			connect_unwinder(watcher, unwinder, OP_HOOK_KPROBE, "kprobe_unwinder");

		if (err)
			give_up(watcher, SWITCHES, err->message);
		op_error_free(err);
	}
	watcher->cpus = op_bpf_map_memory(bpf, "cpus", watcher->cpu_count * sizeof *watcher->cpus);
	watcher->ring =
		ring_buffer__new(bpf_object__find_map_fd_by_name(bpf->object, "resource_ring"),
				 take_record, watcher, NULL);
	watcher->sweep =
		bpf_program__attach(bpf_object__find_program_by_name(bpf->object, "sweep"));
	if (!watcher->cpus || !watcher->ring || libbpf_get_error(watcher->sweep) ||
	    !ask(watcher, OP_ASK_TO_BEGIN, 0, 0) ||
	    !(watcher->state = op_bpf_map_memory(bpf, "resource_state", sizeof *watcher->state)))
		return op_fail_errno("cannot set its BPF programs up");
	watcher->state->followed_pid = (uint32_t)OP_MAX(watcher->how.pid, 0);
	watcher->state->watched = watcher->how.resources;
	watcher->state->page_size = (uint64_t)getpagesize();
	op_list_call_kinds(watcher->state->calls);
	op_watcher_lower_rate(watcher, 0);
	attach(watcher, OP_HOOK_GROUPS);
	return NULL;
}

void op_watcher_attach(struct op_watcher *watcher, enum op_hook_group group, uint32_t scale)
{
	if (!watcher->state)
		return;
	bool changes = !scale != !watcher->state->scales[group];

	if (changes && !scale)
		detach(watcher, group);
	if (changes && group == OP_MEMORY_HOOKS)
		ask(watcher, scale ? OP_ASK_TO_THAW : OP_ASK_TO_FREEZE, 0, 0);
	watcher->state->epoch += changes && group == OP_SWITCH_HOOKS;
	watcher->state->scales[group] = scale;
	if (changes && scale && !attach(watcher, group))
		watcher->state->scales[group] = 0;
}

void op_watcher_drain(struct op_watcher *watcher, op_resource_visitor *visit, void *context)
{
	watcher->visit = visit;
	watcher->context = context;
	if (watcher->state)
		ring_buffer__consume(watcher->ring);
}

int op_watcher_fd(const struct op_watcher *watcher)
{
	return watcher->state
		       ? bpf_object__find_map_fd_by_name(watcher->bpf.object, "resource_ring")
		       : -1;
}

void op_watcher_sweep(struct op_watcher *watcher, struct op_buffer *out)
{
	OP_AUTO_CLOSE int fd = watcher->state ? bpf_iter_create(bpf_link__fd(watcher->sweep)) : -1;

	if (fd >= 0)
		op_failed(op_read_fd(fd, MOST_SWEPT_BYTES, out));
}

static void tear_down(struct op_watcher *watcher)
{
	for (enum op_hook_group group = 0; group <= OP_HOOK_GROUPS; group++) {
		detach(watcher, group);
		free(watcher->links[group].at);
	}
	bpf_link__destroy(watcher->sweep);
	ring_buffer__free(watcher->ring);
}
#else /* Without the unwinder no watcher is opened, so these are never called. */
static struct op_error *set_up(struct op_watcher *watcher, struct op_unwinder *unwinder)
{
	(void)watcher, (void)unwinder;
	return op_fail("opscope was built without the BPF unwinder");
}

static uint32_t ask(const struct op_watcher *watcher, enum op_question question, uint64_t first,
		    uint64_t second)
{
	(void)watcher, (void)question, (void)first, (void)second;
	return 0;
}

void op_watcher_attach(struct op_watcher *watcher, enum op_hook_group group, uint32_t scale)
{
	(void)watcher, (void)group, (void)scale;
}

void op_watcher_drain(struct op_watcher *watcher, op_resource_visitor *visit, void *context)
{
	(void)watcher, (void)visit, (void)context;
}

int op_watcher_fd(const struct op_watcher *watcher)
{
	(void)watcher;
	return -1;
}

void op_watcher_sweep(struct op_watcher *watcher, struct op_buffer *out)
{
	(void)watcher, (void)out;
}

static void tear_down(struct op_watcher *watcher)
{
	(void)watcher;
}
#endif

struct op_watcher *op_watcher_open(struct op_unwinder *unwinder, struct op_watching how)
{
	struct op_watcher *watcher = OP_NEW(struct op_watcher);

	watcher->how = how;
	struct op_error *err = set_up(watcher, unwinder);

	if (err)
		give_up(watcher, ~0U, err->message);
	op_error_free(err);
	for (enum op_hook_group group = 0; group < OP_HOOK_GROUPS; group++)
		op_watcher_attach(watcher, group, OP_FULL_TIME);
	return watcher;
}

void op_watcher_free(struct op_watcher *watcher)
{
	if (!watcher)
		return;
	tear_down(watcher);
	if (watcher->state)
		munmap(watcher->state, sizeof *watcher->state);
	if (watcher->cpus)
		munmap(watcher->cpus, watcher->cpu_count * sizeof *watcher->cpus);
	op_bpf_close(&watcher->bpf);
	for (size_t i = 0; i < OP_RESOURCES; i++)
		free(watcher->problems[i]);
	free(watcher);
}

const char *op_watcher_problem(const struct op_watcher *watcher, enum op_resource resource)
{
	return watcher->problems[resource];
}

void op_watcher_switch(struct op_watcher *watcher, bool on)
{
	if (!watcher->state)
		return;
	watcher->state->epoch++;
	__atomic_store_n(&watcher->state->is_on, on, __ATOMIC_SEQ_CST);
}

void op_watcher_follow(struct op_watcher *watcher, int pid)
{
	watcher->state->followed_pid = (uint32_t)pid;
}

void op_watcher_start_at_exec(struct op_watcher *watcher)
{
	if (watcher->state)
		watcher->state->starts_at_exec = true;
}

uint64_t op_watcher_take_lost(struct op_watcher *watcher, enum op_resource resource)
{
	return watcher->state
		       ? __atomic_exchange_n(&watcher->state->lost[resource], 0, __ATOMIC_RELAXED)
		       : 0;
}

uint32_t op_watcher_scale(const struct op_watcher *watcher, enum op_hook_group group)
{
	return watcher->state ? __atomic_load_n(&watcher->state->scales[group], __ATOMIC_RELAXED)
			      : 0;
}

uint64_t op_watcher_cpu_ns(const struct op_watcher *watcher, enum op_hook_group group)
{
	uint64_t runs = 0;

	for (size_t i = 0; watcher->cpus && i < watcher->cpu_count; i++)
		runs += watcher->cpus[i].runs[group];
	return runs * RUN_NS;
}

uint64_t op_watcher_bytes(const struct op_watcher *watcher)
{
	return watcher->state ? watcher->bytes : 0;
}

bool op_watcher_find_mapping(struct op_watcher *watcher, const struct op_thread *thread,
			     uint64_t address, struct op_kernel_mapping *mapping)
{
	if (!ask(watcher, OP_ASK_MAPPING, thread->mm, address))
		return false;
	*mapping = watcher->state->found_mapping;
	return true;
}

unsigned op_watcher_reason(struct op_watcher *watcher, const struct op_sleep *sleep)
{
	watcher->state->asked_sleep = *sleep;
	watcher->state->asked_sleep.has_polled = true;
	return ask(watcher, OP_ASK_REASON, 0, 0);
}

bool op_watcher_still_waits(struct op_watcher *watcher, const struct op_swept *swept)
{
	return ask(watcher, OP_ASK_SWITCHES, swept->task, swept->switches);
}
