/* Gathers a trace's events into blocks, up to the limit on its size. */
#include "libtrace/record/traced.h"

#define BLOCK_EVENTS 8192
#define BLOCK_TEXT_BYTES (64 * OP_KIB)
#define LAST_BLOCK_BYTES 256	  /* This much is reserved for the OP_TRACE_LIMIT event. */
#define WINDOW_BYTES (2 * OP_MIB) /* A window ends once its blocks take this much. */

void op_tracer_end_block(struct op_tracer *tracer)
{
	struct op_tracing *tracing = tracer->tracing;
	size_t before = tracer->blocks.len, count = tracer->encoder.count;

	op_trace_put_block(&tracer->codec, &tracer->blocks, &tracer->encoder);
	if (tracer->stored_bytes + tracer->blocks.len - before + LAST_BLOCK_BYTES <=
	    tracing->most_bytes) {
		tracer->stored_bytes += tracer->blocks.len - before;
		tracer->stored_ns = tracer->now_ns;
		__atomic_add_fetch(&tracing->events, count, __ATOMIC_RELAXED);
		return;
	}
	tracer->blocks.len = before;
	op_trace_encode(&tracer->encoder,
			&(struct op_trace_event){ tracer->stored_ns, .kind = OP_TRACE_LIMIT });
	op_trace_put_block(&tracer->codec, &tracer->blocks, &tracer->encoder);
	tracer->has_stopped = true;
	__atomic_add_fetch(&tracing->events, 1, __ATOMIC_RELAXED);
	__atomic_store_n(&tracing->is_full, true, __ATOMIC_RELAXED);
}

static bool is_wanted(const struct op_tracing *tracing, struct op_trace_event *event)
{
	/* If the IPC group is off, the reads and writes of pipes and sockets count as I/O. */
	if (!(tracing->kinds[OP_GROUP_IPC] >> event->kind & 1))
		event->flags &= ~(uint64_t)OP_TRACE_IS_IPC;
	return tracing->kinds[op_trace_group_of(event)] >> event->kind & 1;
}

void op_tracer_put(struct op_tracer *tracer, const struct op_traced_thread *thread,
		   struct op_trace_event *event)
{
	if (!tracer->is_on || tracer->has_stopped || !is_wanted(tracer->tracing, event))
		return;
	if (thread) {
		event->pid = thread->pid;
		event->tid = thread->tid;
		event->cpu = thread->cpu;
	}
	/* A record may reach its ring a moment after a later one has been taken from another. */
	tracer->now_ns = event->time_ns = OP_MAX(event->time_ns, tracer->now_ns);
	op_trace_encode(&tracer->encoder, event);
	if (tracer->encoder.count == BLOCK_EVENTS || tracer->encoder.texts.len >= BLOCK_TEXT_BYTES)
		op_tracer_end_block(tracer);
}

bool op_tracer_is_window_full(const void *tracer)
{
	return ((const struct op_tracer *)tracer)->blocks.len >= WINDOW_BYTES;
}
