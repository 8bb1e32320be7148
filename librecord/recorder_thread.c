#include "librecord/recorder_thread.h"

#include "libutil/clock.h"
#include "libutil/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A parked sample gets a cut stack after the first of these times, or the second into a flush. */
#define MOST_PARKED_NS (5 * OP_SECOND)
#define FLUSH_PATIENCE_NS (2 * OP_SECOND)

struct op_recorder_thread {
	struct op_recorder *recorder;
	struct op_worker *worker;
	int job_fd;	   /* A new job interrupts `attend` through this eventfd. */
	bool is_listening; /* `attend` is queued or running. It is atomic. */

	bool is_flushing; /* A flush waits for parked samples, and the next two describe it. */
	struct op_flush_order flush;
	uint64_t flush_began_ns;
};

struct op_recorder_thread *op_recorder_thread_start(struct op_recorder *recorder)
{
	struct op_recorder_thread *thread = OP_NEW(struct op_recorder_thread);

	thread->recorder = recorder;
	thread->job_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	thread->worker = op_worker_start("op-record");
	return thread;
}

void op_recorder_thread_finish(struct op_recorder_thread *thread)
{
	op_worker_finish(thread->worker);
	close(thread->job_fd);
	free(thread);
}

uint64_t op_recorder_thread_add(struct op_recorder_thread *thread, void (*run)(void *job),
				void *job)
{
	uint64_t ticket = op_worker_add(thread->worker, run, job);

	if (__atomic_load_n(&thread->is_listening, __ATOMIC_SEQ_CST))
		eventfd_write(thread->job_fd, 1);
	return ticket;
}

bool op_recorder_thread_await(struct op_recorder_thread *thread, uint64_t ticket,
			      uint64_t timeout_ns)
{
	return op_worker_await(thread->worker, ticket, timeout_ns);
}

void op_recorder_thread_wait(struct op_recorder_thread *thread)
{
	op_worker_wait(thread->worker);
}

/*
 * Counts the parked samples that are ready, and carries out a flush once none is left from before
 * it. Returns whether any sample is still parked.
 */
static bool count_parked(struct op_recorder_thread *thread)
{
	const struct op_flush_order *flush = &thread->flush;
	uint64_t now_ns = op_now_ns(), overdue_ns = now_ns - OP_MIN(now_ns, MOST_PARKED_NS);

	if (thread->is_flushing && now_ns >= thread->flush_began_ns + FLUSH_PATIENCE_NS)
		overdue_ns = OP_MAX(overdue_ns, thread->flush_began_ns + 1);
	uint64_t oldest_ns = op_recorder_count_parked(thread->recorder, overdue_ns);

	if (thread->is_flushing && oldest_ns > thread->flush_began_ns) {
		thread->is_flushing = false;
		if (flush->mark)
			op_recorder_mark(thread->recorder, flush->mark);
		op_recorder_flush(thread->recorder, flush->how, flush->done, flush->context);
	}
	return oldest_ns != UINT64_MAX;
}

/*
 * Takes the helper's answers as they come, for as long as samples are parked and the recorder has
 * no other job. When another job is queued, this job goes to the back of the queue.
 */
static void attend(void *argument)
{
	struct op_recorder_thread *thread = argument;
	eventfd_t count;

	__atomic_store_n(&thread->is_listening, true, __ATOMIC_SEQ_CST);
	while (count_parked(thread)) {
		struct pollfd waits[] = { { thread->job_fd, POLLIN, 0 },
					  { op_recorder_helper_socket(thread->recorder), POLLIN,
					    0 } };

		if (op_worker_backlog(thread->worker) > 1) {
			op_worker_add(thread->worker, attend, thread);
			return;
		}
		if (poll(waits, OP_LEN(waits), OP_CFI_CHECK_MS) > 0 && waits[0].revents)
			eventfd_read(thread->job_fd, &count);
	}
	__atomic_store_n(&thread->is_listening, false, __ATOMIC_SEQ_CST);
}

void op_recorder_thread_follow_parked(struct op_recorder_thread *thread)
{
	if (count_parked(thread) &&
	    !__atomic_exchange_n(&thread->is_listening, true, __ATOMIC_SEQ_CST))
		op_worker_add(thread->worker, attend, thread);
}

void op_recorder_thread_flush(struct op_recorder_thread *thread, struct op_flush_order order)
{
	thread->is_flushing = true;
	thread->flush = order;
	thread->flush_began_ns = op_now_ns();
	op_recorder_thread_follow_parked(thread);
}
