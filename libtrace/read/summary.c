#include "libtrace/read/summary.h"

static void add_duration(struct op_durations *sum, const struct op_trace_event *event)
{
	sum->count++;
	sum->total_ns += event->duration_ns;
	sum->longest_ns = OP_MAX(sum->longest_ns, event->duration_ns);
	sum->unfinished += event->flags & OP_TRACE_UNFINISHED;
}

static struct op_trace_total *total_for(struct op_trace_summary *summary, enum op_total_kind kind,
					const char *name)
{
	struct op_trace_total key = { .name = op_strings_add(&summary->trace.profile->strings,
							     name ? name : "[unknown]") };
	uint32_t number = OP_INTERN(summary->total_indexes[kind], summary->totals[kind], &key,
				    sizeof key.name);

	return &summary->totals[kind].at[number];
}

static void add_timed(struct op_trace_summary *summary, enum op_total_kind kind, const char *name,
		      const struct op_trace_event *event)
{
	struct op_trace_total *total = total_for(summary, kind, name);
	size_t bucket = 0;

	/* Nothing tells when an exception left a function, so such a call adds no time. */
	if (kind == OP_TOTAL_FUNCTION && event->flags & OP_TRACE_UNFINISHED) {
		add_duration(&total->is, &(struct op_trace_event){ .flags = event->flags });
		return;
	}

	while (bucket + 1 < OP_BUCKETS && event->duration_ns >= OP_BUCKET_END_NS(bucket))
		bucket++;
	add_duration(&total->is, event);
	total->buckets[bucket]++;
}

static void add_holders(struct op_trace *trace, struct op_trace_lock *lock,
			const struct op_trace_event *wait)
{
	struct op_trace_hold holds[OP_MOST_HOLDS];

	for (size_t i = 0, count = op_trace_holds(trace, wait, holds); i < count; i++) {
		struct op_trace_site site = op_trace_site(trace, holds[i].stack);
		const char *callers = strstr(site.chain, " < ");
		/* The chain starts with the library's unlock, which says nothing. */
		bool skips = callers && !op_starts_with(site.chain, site.function);
		struct op_trace_holder key = { op_strings_add(&trace->profile->strings,
							      skips ? callers + 3 : site.chain),
					       .thread = holds[i].thread };
		uint32_t number = OP_INTERN(lock->holder_index, lock->holders, &key,
					    offsetof(struct op_trace_holder, is));

		add_duration(&lock->holders.at[number].is,
			     &(struct op_trace_event){ .duration_ns = holds[i].held_ns });
	}
}

static void add_futex(struct op_trace_summary *summary, const struct op_trace_event *event)
{
	struct op_trace *trace = &summary->trace;
	struct op_trace_lock key = { event->pid, event->subject, event->place,
				     .kind = op_strings_add(&trace->profile->strings,
							    op_trace_futex_kind(trace, event)) };
	uint32_t number = OP_INTERN(summary->lock_index, summary->locks, &key,
				    offsetof(struct op_trace_lock, variable));
	struct op_trace_lock *lock = &summary->locks.at[number];
	struct op_trace_caller caller = { .chain = op_trace_site(trace, event->stack).chain };
	bool is_variable;

	if (!lock->is.count) {
		const char *name = op_trace_data_name(trace, event, &is_variable);

		*(is_variable ? &lock->variable : &lock->mapping) = name;
	}
	if (event->duration_ns >= lock->is.longest_ns) {
		lock->longest_from_ns = event->time_ns - event->duration_ns;
		lock->longest_tid = event->tid;
	}
	add_duration(&lock->is, event);
	add_holders(trace, lock, event);
	number = OP_INTERN(lock->caller_index, lock->callers, &caller, sizeof caller.chain);
	add_duration(&lock->callers.at[number].is, event);
	add_timed(summary, OP_TOTAL_LATENCY, lock->kind, event);
}

/* Whether the call copies between two descriptors. */
static bool copies(enum op_trace_kind kind)
{
	return kind == OP_TRACE_SENDFILE || kind == OP_TRACE_SPLICE ||
	       kind == OP_TRACE_COPY_FILE_RANGE;
}

static void add_file_call(struct op_trace_summary *summary, const struct op_trace_event *event)
{
	OP_AUTO_FREE char *unnamed =
		event->text ? NULL
			    : op_format("[descriptor %" PRIu64 " of process %" PRIu64 "]",
					event->subject, event->pid);
	struct op_trace_file key = { op_strings_add(&summary->trace.profile->strings,
						    unnamed ? unnamed : event->text),
				     .is_ipc = op_trace_group_of(event) == OP_GROUP_IPC };
	uint32_t number = OP_INTERN(summary->file_index, summary->files, &key, sizeof key.name);
	struct op_trace_file *file = &summary->files.at[number];
	uint64_t bytes = event->result > 0 ? (uint64_t)event->result : 0;

	add_duration(&file->is, event);
	if (event->result <= -OP_FIRST_RESTART_CODE)
		return;
	file->errors += event->result < 0;
	file->reads += event->kind == OP_TRACE_RECVMMSG;
	file->writes += event->kind == OP_TRACE_SENDMMSG;
	if (event->flags & OP_TRACE_READS) {
		file->reads++;
		file->read_bytes += bytes;
	} else if (event->flags & OP_TRACE_WRITES) {
		file->writes++;
		file->written_bytes += bytes;
	}
	/* A copy has an event for each of its two files, and its latency must count once. */
	if (!copies(event->kind) || event->flags & OP_TRACE_WRITES)
		add_timed(summary, OP_TOTAL_LATENCY, op_trace_kinds[event->kind].name, event);
}

static void add_event(void *context, struct op_trace *trace, const struct op_trace_thread *thread,
		      const struct op_trace_event *event)
{
	struct op_trace_summary *summary = context;
	enum op_trace_kind kind = event->kind;

	if (kind >= OP_TRACE_READ) {
		add_file_call(summary, event);
	} else if (kind == OP_TRACE_FUTEX) {
		add_futex(summary, event);
	} else if (kind == OP_TRACE_CALL || kind == OP_TRACE_REGION) {
		add_timed(summary, kind == OP_TRACE_CALL ? OP_TOTAL_FUNCTION : OP_TOTAL_REGION,
			  event->text, event);
	} else if (kind == OP_TRACE_SIGNAL || kind == OP_TRACE_KILL) {
		struct op_trace_total *total =
			total_for(summary, OP_TOTAL_SIGNAL, op_trace_signal_name(trace, event));

		++*(kind == OP_TRACE_KILL ? &total->other : &total->is.count);
	} else if (kind == OP_TRACE_MINOR_FAULT || kind == OP_TRACE_MAJOR_FAULT) {
		struct op_trace_total *total =
			total_for(summary, OP_TOTAL_FAULTS,
				  event->stack ? op_trace_site(trace, event->stack).function
					       : "[in the kernel]");

		++*(kind == OP_TRACE_MAJOR_FAULT ? &total->other : &total->is.count);
	} else if (kind == OP_TRACE_MARK && event->text && summary->marks.len < OP_MOST_MARKS) {
		OP_PUSH(summary->marks, { event->time_ns, thread ? thread->tid : 0,
					  op_strings_add(&trace->profile->strings, event->text) });
	}
}

static void add_state(void *summary, struct op_trace *trace, const struct op_trace_thread *thread,
		      uint64_t from_ns, uint64_t until_ns)
{
	(void)trace;
	if (thread->state == OP_STATE_WAITING)
		add_timed(summary, OP_TOTAL_LATENCY, op_trace_state_name(thread->state),
			  &(struct op_trace_event){ .duration_ns = until_ns - from_ns });
}

static int longest_first(const struct op_durations *a, const struct op_durations *b)
{
	return a->total_ns != b->total_ns ? OP_COMPARE(b->total_ns, a->total_ns)
					  : OP_COMPARE(b->count, a->count);
}

static int order_locks(const void *untyped_a, const void *untyped_b)
{
	const struct op_trace_lock *a = untyped_a, *b = untyped_b;
	int by_kind = !strcmp(b->kind, "lock") - !strcmp(a->kind, "lock");

	return by_kind ? by_kind : longest_first(&a->is, &b->is);
}

static int order_callers(const void *a, const void *b)
{
	return longest_first(&((const struct op_trace_caller *)a)->is,
			     &((const struct op_trace_caller *)b)->is);
}

static int order_holders(const void *a, const void *b)
{
	return longest_first(&((const struct op_trace_holder *)a)->is,
			     &((const struct op_trace_holder *)b)->is);
}

static int order_files(const void *a, const void *b)
{
	return longest_first(&((const struct op_trace_file *)a)->is,
			     &((const struct op_trace_file *)b)->is);
}

static int order_totals(const void *a, const void *b)
{
	return longest_first(&((const struct op_trace_total *)a)->is,
			     &((const struct op_trace_total *)b)->is);
}

struct op_error *op_trace_sum_up(struct op_trace_summary *summary, const char *session_dir,
				 const struct op_trace_filter *filter, const struct op_notes *notes)
{
	OP_TRY(op_trace_read(&summary->trace, session_dir, filter,
			     (struct op_trace_sink){ add_event, add_state, summary }, notes));
	OP_SORT(summary->locks, order_locks);
	OP_EACH (lock, summary->locks) {
		OP_SORT(lock->callers, order_callers);
		OP_SORT(lock->holders, order_holders);
	}
	OP_SORT(summary->files, order_files);
	for (size_t i = 0; i < OP_TOTAL_KINDS; i++)
		OP_SORT(summary->totals[i], order_totals);
	return NULL;
}

void op_trace_summary_deinit(struct op_trace_summary *summary)
{
	OP_EACH (lock, summary->locks) {
		free(lock->callers.at);
		free(lock->caller_index.slots);
		free(lock->holders.at);
		free(lock->holder_index.slots);
	}
	for (size_t i = 0; i < OP_TOTAL_KINDS; i++) {
		free(summary->totals[i].at);
		free(summary->total_indexes[i].slots);
	}
	free(summary->locks.at);
	free(summary->files.at);
	free(summary->marks.at);
	free(summary->lock_index.slots);
	free(summary->file_index.slots);
	op_trace_deinit(&summary->trace);
}
