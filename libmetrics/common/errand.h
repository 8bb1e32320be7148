/*
 * An errand is a call that someone else can make hang: reading a process's memory, asking a network
 * file system, or looking up a user. It runs on a spare thread, and the caller waits only briefly.
 * A thread that is stuck is left behind, and the same errand fails at once until that thread is
 * free.
 */
#pragma once

#include "libutil/buffer.h"

/* It may use nothing but its two arguments, because it can outlive its caller. */
typedef void op_errand_task(const char *argument, struct op_buffer *answer);

/* A zeroed structure is ready for use. It is not thread-safe. */
struct op_errands {
	struct op_worker *worker;
	OP_VEC(struct op_errand *) stuck;
	uint64_t waited_ns; /* As it grows, the caller waits less. The owner clears it for each
			       sweep. */
};

/* Replaces `answer` by the task's. Returns false, and leaves it empty, if the task is stuck. */
bool op_errand_run(struct op_errands *errands, op_errand_task *task, const char *argument,
		   struct op_buffer *answer);
/* A thread that is still stuck stays until the process ends. */
void op_errands_deinit(struct op_errands *errands);
