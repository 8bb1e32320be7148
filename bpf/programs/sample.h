/*
 * The unwinder's entry points, which walk a thread's user stack and send the frames. In a flat
 * profile they only look for the innermost script frame.
 *
 * This code is built once alone (unwind.c), and once with each runtime's reader (bpf/runtimes). The
 * first hands the samples of an interpreter to that runtime's program, by a tail call. So a reader
 * is loaded only when it is needed, and a stack may cross between native and script code at will.
 *
 * Functions that are not static are verified once, apart from their callers. They can take no
 * pointers, so each looks up this CPU's workspace. Calls may nest only eight deep.
 */
#pragma once

#include "bpf/programs/sender.h"

/* Walks the stack. Without a reader, that may come upon an interpreter. */
static __always_inline void walk_thread(struct workspace *space, const struct op_rule_table *table,
					__u64 most_ns)
{
	space->count = space->has_miss = 0;
	space->walk.cut = OP_WHOLE;
	if (space->thread.process_key)
		walk_task(space, table, most_ns);
	if (HAS_READER)
		finish_script();
	else if (space->thread.process_key)
		notice_interpreter();
}

#ifdef OP_HOSTED
#include "bpf/programs/sample_hosted.h"
#else
#include "bpf/programs/sample_in_kernel.h"
#endif
