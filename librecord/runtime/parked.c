#include "librecord/runtime/parked.h"

#include "libutil/text.h"

#define MOST_FRAMES_LOOKED_AT 6

/* A function of a standard library that waits. Both texts are matched against the end. */
static const struct {
	const char *name, *file;
	enum op_reason reason;
} waiting[] = {
	/* Python */
	{ "wait", "/threading.py", OP_REASON_IDLE },
	{ "_worker", "/concurrent/futures/thread.py", OP_REASON_IDLE },
	{ "_handle_tasks", "/multiprocessing/pool.py", OP_REASON_IDLE },
	{ "acquire", "/threading.py", OP_REASON_LOCK },
	{ "join", "/threading.py", OP_REASON_CHILD },
	{ "_wait_for_tstate_lock", "/threading.py", OP_REASON_CHILD },
	{ "_shutdown", "/threading.py", OP_REASON_CHILD },
	/* Java */
	{ "java.lang.Thread.join", "", OP_REASON_CHILD },
	{ "java.lang.ProcessImpl.waitFor", "", OP_REASON_CHILD },
	{ "java.lang.Thread.sleep", "", OP_REASON_TIMER },
	{ "java.lang.Object.wait", "", OP_REASON_IDLE },
	{ "ConditionObject.await", "", OP_REASON_IDLE },
	{ "ConditionObject.awaitNanos", "", OP_REASON_IDLE },
	{ "ConditionObject.awaitUninterruptibly", "", OP_REASON_IDLE },
	{ "CountDownLatch.await", "", OP_REASON_IDLE },
	{ "ForkJoinPool.awaitWork", "", OP_REASON_IDLE },
	{ "ForkJoinPool.runWorker", "", OP_REASON_IDLE },
	{ "Queue.take", "", OP_REASON_IDLE },
	{ "Queue.poll", "", OP_REASON_IDLE },
	{ "Reference.waitForReferencePendingList", "", OP_REASON_IDLE },
};

static enum op_reason reason_of(const struct op_script_function *function)
{
	OP_AUTO_FREE char *name = op_memdup(function->name, strcspn(function->name, "("));

	for (size_t i = 0; i < OP_LEN(waiting); i++)
		if (op_ends_with(name, waiting[i].name) &&
		    op_ends_with(function->file, waiting[i].file))
			return waiting[i].reason;
	return OP_NO_REASON;
}

/*
 * A join or a sleep may itself be built on a wait, so the outermost match counts. Script code that
 * sleeps anywhere else is taking a lock: its own, or the interpreter's. In the other runtimes, the
 * functions that wait have no frames, so nothing is known.
 */
enum op_reason op_reason_for_parking(const struct op_woven *stack)
{
	enum op_reason found = OP_NO_REASON;
	unsigned seen = 0;

	if (stack->runtime != OP_RUNTIME_python && stack->runtime != OP_RUNTIME_hotspot)
		return OP_REASON_IDLE;
	OP_EACH (frame, *stack) {
		if (frame->type != OP_FRAME_SCRIPT)
			continue;
		enum op_reason reason = reason_of(frame->function);

		/*
		 * In Python the function that waits is the innermost, and its callers say nothing.
		 */
		if (!seen && !reason && stack->runtime == OP_RUNTIME_python)
			return OP_REASON_LOCK;
		if (reason && (!found || reason != OP_REASON_IDLE))
			found = reason;
		if (++seen == MOST_FRAMES_LOOKED_AT)
			break;
	}
	return found ? found : seen ? OP_REASON_LOCK : OP_REASON_IDLE;
}
