#include "librecord/source/pacer.h"

#include "libutil/clock.h"
#include "libutil/worker.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define QUICKEST_MS 10
#define SLOWEST_MS 1000
#define FRUGAL_MS 200  /* It replaces QUICKEST_MS and HASTY_MS under OP_ECONOMY_SLOW_POLLING. */
#define HASTY_MS 50    /* The longest wait after `op_pacer_hurry`. */
#define NOTEBOOK_MS 20 /* The longest wait with a notebook. */

struct op_pacer {
	struct op_pacing how;
	struct op_worker *thread;
	int wake_fd;		 /* An eventfd that wakes the thread. */
	bool is_closing;	 /* It tells the thread to end. Atomic. */
	uint64_t hasty_until_ns; /* Until then, the thread wakes every HASTY_MS. Atomic. */
};

/*
 * Waits until a ring of samples needs reading, `wake_fd` is written or, with `with_side_band`, a
 * side-band record arrives.
 */
static void wait_for_rings(const struct op_pacer *pacer, bool with_side_band, int timeout_ms)
{
	struct pollfd waits[] = { { pacer->wake_fd, POLLIN, 0 },
				  { pacer->how.sampler->sample_poll, POLLIN, 0 },
				  { with_side_band ? pacer->how.sampler->side_band_poll : -1,
				    POLLIN, 0 } };
	struct epoll_event ready[64];
	eventfd_t count;

	poll(waits, OP_LEN(waits), timeout_ms);
	if (waits[0].revents)
		eventfd_read(pacer->wake_fd, &count);
	for (size_t i = 1; i < OP_LEN(waits); i++)
		if (waits[i].revents)
			epoll_wait(waits[i].fd, ready, OP_LEN(ready), 0);
}

/* SCHED_RESET_ON_FORK keeps a helper that the thread starts from inheriting the priority. */
void op_raise_priority(void *unused)
{
	(void)unused;
	sched_setscheduler(0, sched_getscheduler(0) | SCHED_RESET_ON_FORK,
			   &(struct sched_param){ 0 });
	setpriority(PRIO_PROCESS, (id_t)gettid(), OP_RECORDING_PRIORITY);
}

static uint64_t longest_wait_ms(struct op_pacer *pacer, uint64_t least_ms)
{
	uint64_t most_ms = __atomic_load_n(&pacer->hasty_until_ns, __ATOMIC_RELAXED) > op_now_ns()
				   ? OP_MAX(HASTY_MS, least_ms)
			   : pacer->how.has_notebook ? NOTEBOOK_MS
						     : SLOWEST_MS;
	/* A window is written as soon as it is over, so that a crash loses at most one window. */
	uint64_t left_ns =
		pacer->how.window_ns - op_clock_ns(CLOCK_REALTIME) % pacer->how.window_ns;

	return OP_MIN(most_ms, left_ns / OP_MS + 1);
}

static void run(void *argument)
{
	struct op_pacer *pacer = argument;
	uint64_t side_band_ns = op_now_ns();
	bool has_helper = pacer->how.sampler->how.unwind == OP_UNWIND_CFI;

	op_raise_priority(NULL);
	while (!__atomic_load_n(&pacer->is_closing, __ATOMIC_ACQUIRE)) {
		struct op_pass pass = pacer->how.pass(pacer->how.context);

		if (pass.has_side_band)
			side_band_ns = op_now_ns();
		uint64_t quiet_ms = (op_now_ns() - side_band_ns) / OP_MS;
		uint64_t least_ms = pass.is_frugal ? FRUGAL_MS : QUICKEST_MS;

		if (!pass.is_sampling)
			wait_for_rings(pacer, false, has_helper ? SLOWEST_MS : -1);
		else if (quiet_ms < least_ms)
			wait_for_rings(pacer, false, (int)least_ms);
		else
			wait_for_rings(pacer, true,
				       (int)OP_MIN(3 * quiet_ms, longest_wait_ms(pacer, least_ms)));
	}
}

struct op_pacer *op_pacer_new(struct op_pacing pacing)
{
	struct op_pacer *pacer = OP_NEW(struct op_pacer);

	*pacer = (struct op_pacer){ .how = pacing,
				    .thread = op_worker_start("op-drain"),
				    .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return pacer;
}

void op_pacer_start(struct op_pacer *pacer)
{
	op_worker_add(pacer->thread, run, pacer);
}

void op_pacer_wake(struct op_pacer *pacer)
{
	eventfd_write(pacer->wake_fd, 1);
}

void op_pacer_hurry(struct op_pacer *pacer)
{
	uint64_t now_ns = op_now_ns();

	if (__atomic_exchange_n(&pacer->hasty_until_ns, now_ns + SLOWEST_MS * OP_MS,
				__ATOMIC_RELAXED) < now_ns)
		op_pacer_wake(pacer);
}

void op_pacer_stop(struct op_pacer *pacer)
{
	__atomic_store_n(&pacer->is_closing, true, __ATOMIC_RELEASE);
	op_pacer_wake(pacer);
	op_worker_finish(pacer->thread);
}

void op_pacer_free(struct op_pacer *pacer)
{
	close(pacer->wake_fd);
	free(pacer);
}
