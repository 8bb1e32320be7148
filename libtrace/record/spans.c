/*
 * Times the spans that nest within a thread: calls of probed functions, and libopscope's regions.
 */
#include "libtrace/record/traced.h"

#define MOST_DEPTH (1 << 20)

/* Where a call pushes its return address, a callee never starts at its caller's stack pointer. */
#ifdef __x86_64__
#define CALLS_PUSH true
#else
#define CALLS_PUSH false
#endif

static void cut_to(struct op_open_spans *spans, size_t depth)
{
	while (spans->len > depth)
		free(spans->at[--spans->len].name);
}

void op_spans_forget(struct op_open_spans *spans)
{
	cut_to(spans, 0);
	free(spans->at);
	*spans = (struct op_open_spans){ 0 };
}

static void begin(struct op_open_spans *spans, const char *name, uint64_t start_ns, uint64_t sp)
{
	if (spans->len < MOST_DEPTH)
		OP_PUSH(*spans, { op_strdup(name), start_ns, sp, 0 });
}

/* Stores the innermost span. One that seems unfinished but took a jump ended at that jump. */
static void end_last(struct op_tracer *tracer, struct op_traced_thread *thread,
		     struct op_open_spans *spans, uint64_t now_ns, uint64_t flags)
{
	const struct op_open_span *span = &spans->at[spans->len - 1];
	bool has_jumped = flags & OP_TRACE_UNFINISHED && span->jumped_ns;
	uint64_t end_ns = has_jumped ? span->jumped_ns : now_ns;

	op_tracer_put(tracer, thread,
		      &(struct op_trace_event){
			      now_ns, spans == &thread->regions ? OP_TRACE_REGION : OP_TRACE_CALL,
			      span->name, .duration_ns = end_ns - OP_MIN(span->start_ns, end_ns),
			      .flags = has_jumped ? 0 : flags });
	cut_to(spans, spans->len - 1);
}

void op_spans_give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns)
{
	while (thread->functions.len)
		end_last(tracer, thread, &thread->functions, now_ns, OP_TRACE_UNFINISHED);
	while (thread->regions.len)
		end_last(tracer, thread, &thread->regions, now_ns, OP_TRACE_UNFINISHED);
}

/*
 * Returns the depth, from 1, of the open call with this name and stack pointer, or 0 if there is
 * none. Any open calls after it are its tail calls.
 */
static size_t depth_of(const struct op_open_spans *open, const char *name, uint64_t sp)
{
	for (size_t i = open->len; i && open->at[i - 1].sp == sp; i--)
		if (!strcmp(open->at[i - 1].name, name))
			return i;
	return 0;
}

/*
 * Takes a function's entry, exit or possible tail call. A call that longjmp or an exception left
 * has no exit; it is recognised when the stack pointer is above its frame.
 */
static void take_function(struct op_tracer *tracer, struct op_traced_thread *thread,
			  const struct op_record *record)
{
	const struct op_probe *probe = record->layout->probe;
	struct op_open_spans *open = &thread->functions;
	struct op_cursor registers = record->sample.user_regs;
	bool is_exit = probe->role != OP_PROBE_FUNCTION_ENTRY;
	uint64_t sp = op_take_u64(&registers);

	while (open->len && open->at[open->len - 1].sp < sp)
		end_last(tracer, thread, open, record->time_ns, OP_TRACE_UNFINISHED);
	size_t depth = is_exit || CALLS_PUSH ? depth_of(open, probe->name, sp) : 0;

	if (depth && probe->role == OP_PROBE_FUNCTION_JUMP) {
		open->at[depth - 1].jumped_ns = record->time_ns;
		return;
	}
	while (depth && open->len >= depth)
		end_last(tracer, thread, open, record->time_ns, is_exit ? 0 : OP_TRACE_UNFINISHED);
	if (!is_exit)
		begin(open, probe->name, record->time_ns, sp);
}

static void take_note(struct op_tracer *tracer, struct op_traced_thread *thread,
		      const struct op_record *record)
{
	struct op_open_spans *open = &thread->regions;
	struct op_cursor raw = record->sample.raw;
	uint32_t kind = op_take_u32(&raw);
	const char *text = op_take_cstring(&raw);

	if (kind == OP_NOTE_BEGIN)
		begin(open, text, record->time_ns, 0);
	if (kind != OP_NOTE_END)
		op_tracer_put(tracer, thread,
			      &(struct op_trace_event){
				      record->time_ns,
				      kind == OP_NOTE_BEGIN ? OP_TRACE_REGION_BEGIN : OP_TRACE_MARK,
				      .text = text });
	else if (open->len && !strcmp(open->at[open->len - 1].name, text))
		end_last(tracer, thread, open, record->time_ns, 0);
}

void op_spans_feed(struct op_tracer *tracer, struct op_traced_thread *thread,
		   const struct op_record *record)
{
	if (!tracer->is_on)
		return;
	if (record->layout->probe->role == OP_PROBE_NOTE)
		take_note(tracer, thread, record);
	else if (record->time_ns >= tracer->gap_until_ns)
		take_function(tracer, thread, record);
}
