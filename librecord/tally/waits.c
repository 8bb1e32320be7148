#include "librecord/tally/waits.h"

#include "bpf/programs/shared.h"
#include "libpmu/sampling/probe.h"

#define SIGNATURE_LIFE_NS OP_SECOND  /* A copied stack is reused for about this long. */
#define RESCAN_INTERVAL_NS OP_SECOND /* The least time between two readings of /proc. */

/*
 * A thread is tracked only if its start was seen or /proc showed it alive. Any other thread may be
 * exiting, and its last switch would begin a wait that never ends.
 */
struct thread {
	uint32_t pid, tid;
	uint32_t kernel_tid; /* Its key in `by_kernel_tid`, or 0 if it has none. */
	uint32_t cpu;
	uint64_t cgroup_id;
	uint64_t signature;    /* The signature for its coming switch, or 0. */
	uint64_t since_ns;     /* Its wait has been counted up to this time. */
	uint64_t remainder_ns; /* A part of a period, which is carried over to the next slice. */
	/*
	 * When `stack` was read from /proc, or 0. A wait that ends earlier may have had another
	 * stack.
	 */
	uint64_t stack_from_ns;
	struct op_held *stack; /* The thread holds a reference. It may be NULL. */
	enum op_reason wait;
	bool is_off;   /* The thread is off its CPU. */
	bool is_gone;  /* It has exited, and is freed at the end of the window. */
	bool has_copy; /* `stack` was copied for its coming switch. */
};

struct op_waits {
	struct op_processes *processes;
	struct op_stacks *stacks;
	size_t stack_size;
	void (*count)(void *context, const struct op_wait_slice *slice);
	void *context;

	struct op_held *no_stack; /* An empty stack, for waits whose stack is unknown. */
	struct op_map threads;	  /* Maps a TID to a struct thread, which it owns. */
	/*
	 * Maps a TID in the initial PID namespace to a thread. Wake-ups name threads by those TIDs.
	 * It is unused with `sees_kernel_tids`.
	 */
	struct op_map by_kernel_tid;
	struct op_map by_signature; /* Maps a signature to a reference to its latest stack. */
	bool is_on;		    /* See `op_waits_watch`. */
	bool sees_kernel_tids;	    /* The recorder runs in the initial PID namespace. */
	uint64_t now_ns;	    /* The time up to which unfinished waits were last counted. */
	uint64_t scanned_ns;	    /* When /proc was last read. */
	uint64_t rescan_ns;	    /* After a loss, when to read /proc again. Otherwise it is 0. */
};

struct op_waits *op_waits_new(struct op_processes *processes, struct op_stacks *stacks,
			      size_t stack_size,
			      void (*count)(void *context, const struct op_wait_slice *slice),
			      void *context)
{
	struct op_waits *waits = OP_NEW(struct op_waits);

	*waits = (struct op_waits){ processes,
				    stacks,
				    stack_size,
				    count,
				    context,
				    op_hold((struct op_frame){ 0 },
					    (struct op_callers){ .cut = OP_CUT_NOT_TAKEN }),
				    .sees_kernel_tids = op_sees_kernel_tids() };
	return waits;
}

static void free_thread(void *thread)
{
	op_held_release(((struct thread *)thread)->stack);
	free(thread);
}

static void release_stack(void *stack)
{
	op_held_release(stack);
}

static void forget_all(struct op_waits *waits)
{
	free(waits->by_kernel_tid.slots);
	waits->by_kernel_tid = (struct op_map){ 0 };
	op_map_destroy(&waits->threads, free_thread);
	op_map_destroy(&waits->by_signature, release_stack);
}

void op_waits_free(struct op_waits *waits)
{
	if (!waits)
		return;
	forget_all(waits);
	op_held_release(waits->no_stack);
	free(waits);
}

static void set_stack(struct thread *thread, struct op_held *owned)
{
	op_held_release(thread->stack);
	thread->stack = owned;
}

static struct thread *add_thread(struct op_waits *waits, uint32_t pid, uint32_t tid,
				 uint64_t now_ns)
{
	struct thread *thread = op_map_get(&waits->threads, tid);

	if (!thread)
		op_map_put(&waits->threads, tid, thread = OP_NEW(struct thread));
	set_stack(thread, NULL);
	*thread = (struct thread){ pid, tid, .since_ns = now_ns, .wait = OP_REASON_ASLEEP };
	return thread;
}

/*
 * Counts the thread's wait up to `now_ns`. A kernel thread's sleep is left out, because such a
 * thread sleeps whenever it is idle, and has no user stack to explain the wait.
 */
static void count_until(const struct op_waits *waits, struct thread *thread, uint64_t now_ns)
{
	if (!thread->is_off || now_ns <= thread->since_ns)
		return;
	const struct op_object *application =
		op_processes_sampled(waits->processes, thread->pid)->application;
	bool is_kernel = application && (application->is_kernel_thread || !thread->pid);
	uint64_t span_ns = now_ns - thread->since_ns + thread->remainder_ns;

	thread->since_ns = now_ns;
	thread->remainder_ns = span_ns % OP_OFF_CPU_PERIOD_NS;
	if (span_ns < OP_OFF_CPU_PERIOD_NS || (is_kernel && thread->wait == OP_REASON_ASLEEP))
		return;
	waits->count(waits->context,
		     &(struct op_wait_slice){ thread->pid, thread->tid, thread->cpu,
					      thread->cgroup_id, now_ns,
					      span_ns / OP_OFF_CPU_PERIOD_NS, thread->wait,
					      is_kernel ? NULL
					      : thread->stack && now_ns >= thread->stack_from_ns
						      ? thread->stack
						      : waits->no_stack });
}

/*
 * Picks the stack for a wait that is beginning. Kernels differ in whether the signature or the copy
 * of the stack arrives first, so the two are matched only at the switch.
 */
static void choose_stack(struct op_waits *waits, struct thread *thread)
{
	if (!thread->has_copy)
		set_stack(thread,
			  op_held_share(op_map_get(&waits->by_signature, thread->signature)));
	else if (thread->signature)
		op_held_release(op_map_put(&waits->by_signature, thread->signature,
					   op_held_share(thread->stack)));
	thread->signature = thread->stack_from_ns = 0;
	thread->has_copy = false;
}

static void take_switch(struct op_waits *waits, struct thread *thread,
			const struct op_record *record)
{
	thread->cpu = record->cpu;
	if (record->misc & PERF_RECORD_MISC_SWITCH_OUT) {
		choose_stack(waits, thread);
		thread->is_off = true;
		thread->since_ns = record->time_ns;
		thread->wait = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
				       ? OP_REASON_RUN_QUEUE
				       : OP_REASON_ASLEEP;
		return;
	}
	count_until(waits, thread, record->time_ns);
	set_stack(thread, NULL);
	thread->is_off = thread->has_copy = false;
}

static void take_signature(struct op_waits *waits, struct thread *thread,
			   const struct op_record *record)
{
	struct op_bpf_site site;
	struct op_cursor raw = record->sample.raw;

	op_take_into(&raw, &site, sizeof site);
	if (!waits->sees_kernel_tids && !thread->kernel_tid)
		op_map_put(&waits->by_kernel_tid, thread->kernel_tid = site.kernel_tid, thread);
	thread->signature = site.signature;
}

static void take_stack(struct op_waits *waits, struct thread *thread,
		       const struct op_record *record)
{
	set_stack(thread, op_hold_sample(waits->stacks, waits->processes, record));
	thread->stack->copied_ns = record->time_ns;
	thread->has_copy = true;
	thread->cgroup_id = record->sample.cgroup_id;
}

static void take_waking(struct op_waits *waits, const struct op_record *record)
{
	uint64_t kernel_tid = op_probe_field(record, 0, 0);
	struct thread *thread = op_map_get(
		waits->sees_kernel_tids ? &waits->threads : &waits->by_kernel_tid, kernel_tid);

	if (!thread || thread->wait != OP_REASON_ASLEEP ||
	    (!waits->sees_kernel_tids && thread->kernel_tid != kernel_tid))
		return;
	count_until(waits, thread, record->time_ns);
	thread->wait = OP_REASON_RUN_QUEUE;
}

/*
 * Ends a thread if it is in the process `*pid`. A thread that calls exec takes over the TID of the
 * main thread, and no EXIT record reports the end of its old TID.
 */
static bool end_if_in_process(void *value, void *pid)
{
	struct thread *thread = value;

	if (thread->pid == *(uint32_t *)pid) {
		thread->is_gone = true;
		thread->is_off = false;
	}
	return false;
}

static void take_side_band(struct op_waits *waits, struct thread *thread,
			   const struct op_record *record)
{
	if (record->type == PERF_RECORD_FORK) {
		thread = add_thread(waits, record->pid, record->tid, record->time_ns);
		thread->is_off = true;
		thread->wait = OP_REASON_RUN_QUEUE;
		thread->cpu = record->cpu;
	} else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		if (!thread || thread->is_gone)
			op_map_sweep(&waits->threads, end_if_in_process,
				     &(uint32_t){ record->pid });
		add_thread(waits, record->pid, record->tid, record->time_ns);
	} else if (record->type == PERF_RECORD_EXIT && thread) {
		thread->is_gone = true;
		thread->is_off = false;
	}
}

void op_waits_feed(struct op_waits *waits, const struct op_record *record)
{
	const struct op_probe *probe = record->layout->probe;
	struct thread *thread = op_map_get(&waits->threads, record->tid);

	if (!waits->is_on || waits->rescan_ns)
		return;
	if (probe && probe->role == OP_PROBE_WAKING)
		take_waking(waits, record);
	else if (!probe && record->type != PERF_RECORD_SAMPLE && record->tid)
		take_side_band(waits, thread, record);
	else if (!thread || thread->is_gone)
		return;
	else if (op_is_switch(record))
		take_switch(waits, thread, record);
	else if (record->type == PERF_RECORD_SAMPLE)
		(probe ? take_signature : take_stack)(waits, thread, record);
}

static bool is_gone(void *thread, void *unused)
{
	(void)unused;
	return ((struct thread *)thread)->is_gone || !((struct thread *)thread)->kernel_tid;
}

static bool count_ongoing_wait(void *value, void *context)
{
	struct op_waits *waits = context;
	struct thread *thread = value;

	if (thread->is_gone) {
		free_thread(thread);
		return true;
	}
	/*
	 * Records from before /proc was read may still be queued, and may show that the thread was
	 * elsewhere. The wait is not counted until they have arrived.
	 */
	if (waits->now_ns >= thread->stack_from_ns)
		count_until(waits, thread, waits->now_ns);
	return false;
}

void op_waits_count_ongoing(struct op_waits *waits, uint64_t now_ns)
{
	waits->now_ns = now_ns;
	op_map_sweep(&waits->by_kernel_tid, is_gone, NULL);
	op_map_sweep(&waits->threads, count_ongoing_wait, waits);
}

/* Reading a stack has its binaries copied, so that is done only for selected applications. */
static bool is_selected(struct op_processes *processes, uint32_t pid)
{
	struct op_object *application = op_processes_sampled(processes, pid)->application;

	return application && op_files_allow(processes->files, application);
}

static void add_found(void *context, const struct op_thread_status *found)
{
	struct op_waits *waits = context;
	struct thread *thread = add_thread(waits, found->pid, found->tid, waits->now_ns);
	struct op_blocked blocked;

	thread->is_off = found->state != 'R';
	thread->cpu = found->cpu;
	if (thread->is_off && !found->is_kernel_thread &&
	    is_selected(waits->processes, found->pid) &&
	    op_read_blocked(waits->stacks, waits->processes, found->pid, found->tid,
			    waits->stack_size, &blocked)) {
		thread->stack = blocked.stack;
		thread->stack_from_ns = blocked.read_ns;
	}
}

void op_waits_watch(struct op_waits *waits, bool on, uint64_t now_ns)
{
	if (on == waits->is_on)
		return;
	op_waits_count_ongoing(waits, now_ns);
	forget_all(waits);
	waits->is_on = on;
	waits->rescan_ns = 0;
	waits->scanned_ns = now_ns;
	if (on)
		op_processes_each_thread(waits->processes, add_found, waits);
}

void op_waits_lose(struct op_waits *waits, uint64_t now_ns, uint64_t until_ns)
{
	op_waits_count_ongoing(waits, now_ns);
	forget_all(waits);
	waits->rescan_ns = OP_MAX(until_ns, waits->scanned_ns + RESCAN_INTERVAL_NS);
}

static bool drop_if_old(void *value, void *now_ns)
{
	struct op_held *stack = value;

	if (stack->copied_ns + SIGNATURE_LIFE_NS > *(uint64_t *)now_ns)
		return false;
	op_held_release(stack);
	return true;
}

void op_waits_advance(struct op_waits *waits, uint64_t now_ns)
{
	op_map_sweep(&waits->by_signature, drop_if_old, &now_ns);
	if (waits->is_on && waits->rescan_ns && now_ns >= waits->rescan_ns) {
		waits->is_on = false;
		op_waits_watch(waits, true, now_ns);
	}
}
