/*
 * Works out who held a lock while a thread waited for it. The kernel does not see a lock being
 * taken, but a thread that releases a contended lock wakes a waiter. Each part of a wait is
 * therefore charged to the thread whose release ended that part.
 */
#include "libtrace/read/trace.h"

/* The latest releases of one futex, as a ring. */
struct releases {
	uint64_t count;
	struct op_trace_hold at[OP_MOST_HOLDS];
};

static uint64_t key_of(const struct op_trace_event *event)
{
	return op_mix(op_mix(0, event->pid), event->subject);
}

void op_trace_note_release(struct op_trace *trace, const struct op_trace_thread *thread,
			   const struct op_trace_event *event)
{
	struct releases *releases = op_map_get(&trace->releases, key_of(event));

	if (!releases)
		op_map_put(&trace->releases, key_of(event), releases = OP_NEW(struct releases));
	releases->at[releases->count++ % OP_MOST_HOLDS] =
		(struct op_trace_hold){ thread, event->stack, .released_ns = event->time_ns };
}

size_t op_trace_holds(struct op_trace *trace, const struct op_trace_event *wait,
		      struct op_trace_hold holds[OP_MOST_HOLDS])
{
	const struct releases *releases = op_map_get(&trace->releases, key_of(wait));
	uint64_t from_ns = wait->time_ns - wait->duration_ns;
	size_t count = 0;

	if (!releases || strcmp(op_trace_futex_kind(trace, wait), "lock") != 0)
		return 0;
	uint64_t oldest = releases->count - OP_MIN(releases->count, OP_MOST_HOLDS);

	for (uint64_t i = oldest; i < releases->count; i++) {
		struct op_trace_hold hold = releases->at[i % OP_MOST_HOLDS];

		if (hold.released_ns <= from_ns)
			continue;
		hold.held_ns = hold.released_ns - from_ns;
		from_ns = hold.released_ns;
		/* Releases that are no longer in the ring may have come before the oldest. */
		if (!oldest || i > oldest)
			holds[count++] = hold;
	}
	return count;
}

bool op_trace_longest_hold(struct op_trace *trace, const struct op_trace_event *wait,
			   struct op_trace_hold *longest)
{
	struct op_trace_hold holds[OP_MOST_HOLDS];
	size_t count = op_trace_holds(trace, wait, holds);

	for (size_t i = 0; i < count; i++)
		if (!i || holds[i].held_ns > longest->held_ns)
			*longest = holds[i];
	return count;
}
