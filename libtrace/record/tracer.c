/*
 * The tracer's observer of a recording. It follows the traced threads and makes the events that
 * have no duration. It passes the other records on to calls.c and spans.c.
 */
#include "libtrace/record/traced.h"

#include "librecord/process/data.h"

#include <stdio.h>

#define STATE_UNINTERRUPTIBLE 2 /* The kernel's TASK_UNINTERRUPTIBLE. */

static void *start(void *tracing, const struct op_counting *parts, const struct op_notes *notes)
{
	struct op_tracer *tracer = OP_NEW(struct op_tracer);

	*tracer = (struct op_tracer){ tracing,
				      parts->processes,
				      parts->stacks,
				      parts->header->stack_size,
				      parts->tally,
				      notes,
				      .sees_kernel_tids = op_sees_kernel_tids() };
	op_calls_init(tracer);
	return tracer;
}

static void clear_thread(struct op_traced_thread *thread, bool with_files)
{
	op_calls_forget(thread, with_files);
	op_spans_forget(&thread->functions);
	op_spans_forget(&thread->regions);
}

static void free_thread(void *thread)
{
	clear_thread(thread, true);
	free(thread);
}

/* Stores a bookmark that comes from no known thread. */
static void put_mark(void *tracer, const char *text, uint64_t now_ns)
{
	op_tracer_put(tracer, NULL,
		      &(struct op_trace_event){ now_ns, OP_TRACE_MARK, .text = text });
}

static void finish(void *state)
{
	struct op_tracer *tracer = state;

	op_map_destroy(&tracer->threads, free_thread);
	free(tracer->by_kernel_tid.slots);
	free(tracer->awaited.slots);
	op_trace_encoder_deinit(&tracer->encoder);
	op_codec_deinit(&tracer->codec);
	free(tracer->blocks.at);
	free(tracer);
}

static struct op_traced_thread *live_thread(const struct op_tracer *tracer, uint32_t tid)
{
	struct op_traced_thread *thread = op_map_get(&tracer->threads, tid);

	return thread && !thread->is_gone ? thread : NULL;
}

static struct op_traced_thread *thread_by_kernel_tid(const struct op_tracer *tracer,
						     uint32_t kernel_tid)
{
	if (tracer->sees_kernel_tids)
		return live_thread(tracer, kernel_tid);
	struct op_traced_thread *thread = op_map_get(&tracer->by_kernel_tid, kernel_tid);

	return thread && !thread->is_gone && thread->kernel_tid == kernel_tid ? thread : NULL;
}

/* Starts to follow a thread, in place of any earlier thread that had the same ID. */
static struct op_traced_thread *add_thread(struct op_tracer *tracer, uint32_t pid, uint32_t tid)
{
	struct op_traced_thread *thread = op_map_get(&tracer->threads, tid);

	if (!thread)
		op_map_put(&tracer->threads, tid, thread = OP_NEW(struct op_traced_thread));
	clear_thread(thread, true);
	*thread = (struct op_traced_thread){ .pid = pid, .tid = tid };
	return thread;
}

/*
 * Stores an event that names its thread. Reports need the name, so if this kind of event is off, an
 * OP_TRACE_NAME is stored instead.
 */
static void put_named(struct op_tracer *tracer, struct op_traced_thread *thread, const char *comm,
		      struct op_trace_event event)
{
	snprintf(thread->comm, sizeof thread->comm, "%s", comm);
	event.text = thread->comm;
	event.kind = op_tracing_has(tracer->tracing, event.kind) ? event.kind : OP_TRACE_NAME;
	op_tracer_put(tracer, thread, &event);
}

static void give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns)
{
	op_calls_give_up(tracer, thread, now_ns);
	op_spans_give_up(tracer, thread, now_ns);
}

static void end_thread(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns)
{
	give_up(tracer, thread, now_ns);
	op_tracer_put(tracer, thread, &(struct op_trace_event){ now_ns, .kind = OP_TRACE_EXIT });
	thread->is_gone = true;
}

/*
 * Ends all of a process's threads. A thread that calls exec takes over the main thread's ID, and no
 * record ends its old ID.
 */
static void end_threads_of(struct op_tracer *tracer, uint32_t pid, uint64_t now_ns)
{
	for (size_t i = 0; i < tracer->threads.cap; i++) {
		struct op_traced_thread *thread = tracer->threads.slots[i].value;

		if (thread && thread->pid == pid && !thread->is_gone)
			end_thread(tracer, thread, now_ns);
	}
}

/* Takes the record of a fork, an exec, a change of name or an exit. */
static void take_side_band(struct op_tracer *tracer, const struct op_record *record)
{
	struct op_traced_thread *thread = live_thread(tracer, record->tid);
	struct op_trace_event event = { .time_ns = record->time_ns };

	if (record->type == PERF_RECORD_FORK) {
		const struct op_traced_thread *parent = live_thread(tracer, record->parent.tid);

		/*
		 * A thread that started while /proc was being read is known already. It is kept,
		 * because its files may be known too.
		 */
		thread = thread && thread->pid == record->pid
				 ? thread
				 : add_thread(tracer, record->pid, record->tid);
		thread->cpu = record->cpu;
		event.kind = OP_TRACE_START;
		event.subject = record->parent.tid;
		put_named(tracer, thread, parent && parent != thread ? parent->comm : "", event);
	} else if (record->type == PERF_RECORD_COMM) {
		if (!thread && record->misc & PERF_RECORD_MISC_COMM_EXEC)
			end_threads_of(tracer, record->pid, record->time_ns);
		thread = thread ? thread : add_thread(tracer, record->pid, record->tid);
		thread->cpu = record->cpu;
		event.kind =
			record->misc & PERF_RECORD_MISC_COMM_EXEC ? OP_TRACE_EXEC : OP_TRACE_NAME;
		if (event.kind == OP_TRACE_EXEC)
			give_up(tracer, thread, record->time_ns);
		put_named(tracer, thread, record->comm, event);
	} else if (record->type == PERF_RECORD_EXIT && thread) {
		thread->cpu = record->cpu;
		end_thread(tracer, thread, record->time_ns);
	}
}

static void take_switch(struct op_tracer *tracer, struct op_traced_thread *thread,
			const struct op_record *record)
{
	struct op_trace_event event = { record->time_ns, .kind = OP_TRACE_RUN };

	if (record->misc & PERF_RECORD_MISC_SWITCH_OUT) {
		event.kind = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? OP_TRACE_PREEMPT
										: OP_TRACE_BLOCK;
		event.flags = event.kind == OP_TRACE_BLOCK && thread->is_uninterruptible
				      ? OP_TRACE_UNINTERRUPTIBLE
				      : 0;
	}
	thread->is_uninterruptible = false;
	op_tracer_put(tracer, thread, &event);
}

/* The record comes from the waker, and its first field is the kernel TID of the woken thread. */
static void take_waking(struct op_tracer *tracer, const struct op_record *record)
{
	struct op_traced_thread *thread =
		thread_by_kernel_tid(tracer, (uint32_t)op_probe_field(record, 0, 0));
	bool by_interrupt = op_probe_in_interrupt(record);

	if (!thread)
		return;
	op_tracer_put(
		tracer, thread,
		&(struct op_trace_event){ record->time_ns, OP_TRACE_WAKE,
					  .subject = by_interrupt ? 0 : record->tid,
					  .flags = by_interrupt ? OP_TRACE_BY_INTERRUPT : 0 });
}

static void take_kill(struct op_tracer *tracer, const struct op_traced_thread *thread,
		      const struct op_record *record)
{
	uint32_t target = (uint32_t)op_probe_field(record, 1, 0);
	const struct op_traced_thread *known = thread_by_kernel_tid(tracer, target);

	/* A signal that an interrupt sends is not from the thread that happened to be running. */
	if (!op_probe_in_interrupt(record))
		op_tracer_put(tracer, thread,
			      &(struct op_trace_event){ record->time_ns, OP_TRACE_KILL,
							.subject = op_probe_field(record, 0, 0),
							.result = known ? known->tid
								  : tracer->sees_kernel_tids
									  ? target
									  : 0 });
}

static uint32_t node_of(struct op_tracer *tracer, struct op_frame frame)
{
	return frame.object ? op_tally_callers(tracer->tally, 0, &frame, 1) : 0;
}

static void take_fault(struct op_tracer *tracer, const struct op_traced_thread *thread,
		       const struct op_record *record)
{
	struct op_process *process = op_processes_sampled(tracer->processes, record->pid);
	struct op_trace_event event = { record->time_ns,
					record->layout->probe->role == OP_PROBE_MAJOR_FAULT
						? OP_TRACE_MAJOR_FAULT
						: OP_TRACE_MINOR_FAULT,
					.subject = record->sample.data_address };
	bool is_anonymous;

	event.place = node_of(tracer, op_data_frame(tracer->processes, process, record->tid,
						    event.subject, record->time_ns, &is_anonymous));
	event.subject = event.subject >> 63 ? 0 : event.subject; /* No kernel address is stored. */
	event.flags = is_anonymous ? OP_TRACE_ANONYMOUS : 0;
	if (!op_record_in_kernel(record))
		event.stack = node_of(tracer, op_process_place(tracer->processes, process, record,
							       record->sample.address));
	op_tracer_put(tracer, thread, &event);
}

/* Takes a probe's record that is about the thread that it came from. */
static void take_thread_record(struct op_tracer *tracer, struct op_traced_thread *thread,
			       const struct op_record *record)
{
	switch (record->layout->probe->role) {
	case OP_PROBE_SWITCH:
		take_switch(tracer, thread, record);
		break;
	case OP_PROBE_BLOCKING:
		thread->is_uninterruptible = op_probe_field(record, 0, 0) & STATE_UNINTERRUPTIBLE;
		break;
	case OP_PROBE_SIGNAL_SENT:
		take_kill(tracer, thread, record);
		break;
	case OP_PROBE_SIGNAL_TAKEN:
		op_tracer_put(tracer, thread,
			      &(struct op_trace_event){ record->time_ns, OP_TRACE_SIGNAL,
							.subject = op_probe_field(record, 0, 0) });
		break;
	case OP_PROBE_MINOR_FAULT:
	case OP_PROBE_MAJOR_FAULT:
		take_fault(tracer, thread, record);
		break;
	case OP_PROBE_FUNCTION_ENTRY:
	case OP_PROBE_FUNCTION_EXIT:
	case OP_PROBE_FUNCTION_JUMP:
	case OP_PROBE_NOTE:
		op_spans_feed(tracer, thread, record);
		break;
	default:
		op_calls_feed(tracer, thread, record);
	}
}

static bool forget_regions(void *thread, void *unused)
{
	(void)unused;
	op_spans_forget(&((struct op_traced_thread *)thread)->regions);
	return false;
}

static void put_loss(struct op_tracer *tracer, uint64_t count, uint64_t now_ns, uint64_t until_ns)
{
	__atomic_add_fetch(&tracer->tracing->lost, tracer->has_stopped ? 0 : count,
			   __ATOMIC_RELAXED);
	op_tracer_put(tracer, NULL,
		      &(struct op_trace_event){
			      now_ns, OP_TRACE_LOST, .subject = count,
			      .result = (int64_t)(until_ns - OP_MIN(now_ns, until_ns)) });
}

/*
 * Takes a note from libopscope. A program in another PID namespace gives IDs that mean nothing
 * here, so only its marks are kept.
 */
static void take_note(struct op_tracer *tracer, struct op_traced_thread *thread,
		      const struct op_record *record)
{
	struct op_cursor raw = record->sample.raw;

	if (record->type == PERF_RECORD_LOST) {
		op_map_sweep(&tracer->threads, forget_regions, NULL);
		put_loss(tracer, record->lost, record->time_ns, 0);
	} else if (thread && thread->pid == record->pid) {
		take_thread_record(tracer, thread, record);
	} else if (op_take_u32(&raw) == OP_NOTE_MARK) {
		put_mark(tracer, op_take_cstring(&raw), record->time_ns);
	}
}

static void take_record(void *state, const struct op_record *record)
{
	struct op_tracer *tracer = state;
	const struct op_probe *probe = record->layout->probe;
	struct op_traced_thread *thread = live_thread(tracer, record->tid);

	if (!probe) {
		take_side_band(tracer, record);
	} else if (probe->role == OP_PROBE_NOTE) {
		take_note(tracer, op_map_get(&tracer->threads, record->tid), record);
	} else if (record->type != PERF_RECORD_SAMPLE && !op_is_switch(record)) {
		return;
	} else if (probe->role == OP_PROBE_WAKING) {
		take_waking(tracer, record);
	} else {
		/* The thread's start may be among the records that were lost. */
		if (!thread && !probe->is_cpu_wide && tracer->gap_until_ns &&
		    !op_map_get(&tracer->threads, record->tid))
			thread = add_thread(tracer, record->pid, record->tid);
		if (!thread)
			return;
		thread->cpu = record->cpu;
		if (!tracer->sees_kernel_tids && !thread->kernel_tid &&
		    probe->attr.type == PERF_TYPE_TRACEPOINT) {
			thread->kernel_tid =
				(uint32_t)op_probe_field(record, OP_FIELD_KERNEL_TID, 0);
			op_map_put(&tracer->by_kernel_tid, thread->kernel_tid, thread);
		}
		take_thread_record(tracer, thread, record);
	}
}

/* Stores a thread that /proc lists when tracing starts or resumes. */
static void add_found(void *context, const struct op_thread_status *found)
{
	struct op_tracer *tracer = context;
	struct op_traced_thread *thread = live_thread(tracer, found->tid);

	thread = thread ? thread : add_thread(tracer, found->pid, found->tid);
	thread->cpu = found->cpu;
	put_named(tracer, thread, found->comm,
		  (struct op_trace_event){
			  tracer->now_ns, OP_TRACE_FOUND,
			  .flags = found->state == 'R'
					   ? 0
					   : OP_TRACE_ASLEEP |
						     (found->state == 'D' ? OP_TRACE_UNINTERRUPTIBLE
									  : 0) });
	if (found->state != 'R')
		op_calls_find(tracer, thread);
}

static bool give_up_on(void *thread, void *tracer)
{
	give_up(tracer, thread, ((struct op_tracer *)tracer)->now_ns);
	return false;
}

/* Resumes, pauses or stops the trace. Whatever is open is stored as unfinished. */
static void watch(void *state, enum op_watch_change change, uint64_t now_ns)
{
	static const enum op_trace_kind kinds[] = { [OP_WATCH_RESUME] = OP_TRACE_RESUME,
						    [OP_WATCH_PAUSE] = OP_TRACE_PAUSE,
						    [OP_WATCH_STOP] = OP_TRACE_STOP };
	struct op_tracer *tracer = state;
	bool on = change == OP_WATCH_RESUME;

	if (on == tracer->is_on && change != OP_WATCH_STOP)
		return;
	tracer->now_ns = OP_MAX(tracer->now_ns, now_ns);
	op_map_sweep(&tracer->threads, give_up_on, tracer);
	tracer->is_on = true;
	op_tracer_put(tracer, NULL, &(struct op_trace_event){ now_ns, .kind = kinds[change] });
	tracer->is_on = on;
	tracer->resumed_ns = now_ns;
	tracer->has_stopped |= change == OP_WATCH_STOP;
	if (on)
		op_processes_each_thread(tracer->processes, add_found, tracer);
}

static bool forget_open_calls(void *value, void *has_dropped)
{
	struct op_traced_thread *thread = value;

	op_calls_forget(thread, *(bool *)has_dropped);
	op_spans_forget(&thread->functions);
	return false;
}

/*
 * After a loss, open calls and functions cannot be matched with their ends. If records were dropped
 * after they left the rings, a new epoch makes the BPF program name each file again.
 */
static void take_loss(void *state, const struct op_loss *loss, uint64_t now_ns)
{
	struct op_tracer *tracer = state;
	bool has_dropped = loss->has_dropped;

	op_map_sweep(&tracer->threads, forget_open_calls, &has_dropped);
	tracer->gap_until_ns = OP_MAX(tracer->gap_until_ns, loss->until_ns);
	tracer->tracing->bpf.settings.epoch += has_dropped;
	op_bpf_update(&tracer->tracing->bpf);
	put_loss(tracer, loss->count, now_ns, loss->until_ns);
}

/* Whether an entry of `by_kernel_tid` should be removed. */
static bool is_stale_entry(void *value, void *unused)
{
	const struct op_traced_thread *thread = value;

	(void)unused;
	return thread->is_gone || !thread->kernel_tid;
}

static bool free_if_gone(void *thread, void *unused)
{
	(void)unused;
	if (!((struct op_traced_thread *)thread)->is_gone)
		return false;
	free_thread(thread);
	return true;
}

static struct op_buffer close_window(void *state)
{
	struct op_tracer *tracer = state;

	if (tracer->encoder.count)
		op_tracer_end_block(tracer);
	struct op_buffer blocks = tracer->blocks;

	tracer->blocks = (struct op_buffer){ 0 };
	op_map_sweep(&tracer->by_kernel_tid, is_stale_entry, NULL);
	op_map_sweep(&tracer->threads, free_if_gone, NULL);
	return blocks;
}

struct op_observer op_tracing_observer(struct op_tracing *tracing)
{
	return (struct op_observer){ tracing,	  start, finish,   take_record,
				     take_loss,	  watch, put_mark, op_tracer_is_window_full,
				     close_window };
}
