#include "libmetrics/monitor.h"

#include "bpf/programs/task_record.h"
#include "libutil/lock.h"
#include "libutil/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_LATE_IN_A_ROW 2
#define START_PATIENCE_NS (10 * OP_SECOND)
/* That of the drain. Metrics matter most when the machine is overloaded, and a sweep is brief. */
#define PRIORITY (-10)

struct op_monitor {
	struct op_metric_source source; /* It comes first, so that a source leads to its monitor. */
	struct op_collecting how;
	struct op_worker *worker;
	int wake_fd;			/* An eventfd that says that the worker has another job. */
	struct op_collector *collector; /* It belongs to the worker, and is NULL while stopped. */
	uint64_t past_bpf_ns;		/* The cost of the collectors before this one. */
	uint64_t late_in_a_row; /* How many sweeps the store has given up since it last got one. */

	pthread_mutex_t lock; /* It guards the rest. */
	struct op_bpf_cost cost;
	struct op_list absences;
	uint64_t late_sweeps;
};

struct job {
	struct op_monitor *monitor;
	struct op_sweep *sweep;
};

static void update_cost(struct op_monitor *monitor)
{
	struct op_bpf_cost cost = { monitor->past_bpf_ns, 0 };

	if (monitor->collector && op_collector_fd(monitor->collector) >= 0)
		cost = (struct op_bpf_cost){ cost.cpu_ns + op_collector_bpf_ns(monitor->collector),
					     OP_TASK_RING_BYTES };
	OP_LOCK(&monitor->lock);
	monitor->cost = cost;
}

/* Each job ends with this, which drains the collector's ring until there is another job. */
static void attend(void *argument)
{
	struct op_monitor *monitor = argument;
	eventfd_t count;

	while (monitor->collector && op_worker_backlog(monitor->worker) == 1) {
		struct pollfd waits[] = { { monitor->wake_fd, POLLIN, 0 },
					  { op_collector_fd(monitor->collector), POLLIN, 0 } };

		poll(waits, OP_LEN(waits), -1);
		if (waits[0].revents) {
			eventfd_read(monitor->wake_fd, &count);
			continue;
		}
		op_collector_drain(monitor->collector);
		update_cost(monitor);
	}
}

static uint64_t add_job(struct op_monitor *monitor, void (*run)(void *job), void *job)
{
	uint64_t ticket = op_worker_add(monitor->worker, run, job);

	op_worker_add(monitor->worker, attend, monitor);
	eventfd_write(monitor->wake_fd, 1);
	return ticket;
}

static void run_start(void *argument)
{
	struct op_monitor *monitor = argument;

	setpriority(PRIO_PROCESS, (id_t)gettid(), PRIORITY);
	if (!monitor->collector)
		monitor->collector = op_collector_new(&monitor->how);
	update_cost(monitor);
}

static void start(struct op_metric_source *source)
{
	struct op_monitor *monitor = (struct op_monitor *)source;

	op_worker_await(monitor->worker, add_job(monitor, run_start, monitor), START_PATIENCE_NS);
}

static void run_stop(void *argument)
{
	struct op_monitor *monitor = argument;

	if (!monitor->collector)
		return;
	monitor->past_bpf_ns += op_collector_bpf_ns(monitor->collector);
	op_collector_free(monitor->collector);
	monitor->collector = NULL;
	update_cost(monitor);
}

static void stop(struct op_metric_source *source)
{
	add_job((struct op_monitor *)source, run_stop, source);
}

static void note_absences(struct op_monitor *monitor, const struct op_metrics *metrics)
{
	OP_LOCK(&monitor->lock);
	op_list_deinit(&monitor->absences);
	OP_EACH (subject, metrics->subjects)
		if (subject->key.kind == OP_OF_ABSENCE)
			op_list_add(&monitor->absences, subject->key.name);
}

static void run_sweep(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	struct op_monitor *monitor = job->monitor;

	/* If gathering is always too slow, the last readings are stored, or none would ever be. */
	if (monitor->collector && monitor->late_in_a_row < MOST_LATE_IN_A_ROW)
		op_collector_gather(monitor->collector);
	update_cost(monitor);
	monitor->late_in_a_row = op_sweep_claim(job->sweep) ? 0 : monitor->late_in_a_row + 1;
	if (monitor->late_in_a_row) {
		OP_LOCK(&monitor->lock);
		monitor->late_sweeps++;
		return;
	}
	if (monitor->collector) {
		op_collector_store(monitor->collector, job->sweep);
		note_absences(monitor, &job->sweep->metrics);
	}
	op_sweep_finish(job->sweep);
}

static void ask_for_sweep(struct op_metric_source *source, struct op_sweep *sweep)
{
	struct job job = { (struct op_monitor *)source, sweep };

	add_job(job.monitor, run_sweep, op_memdup(&job, sizeof job));
}

struct op_monitor *op_monitor_new(struct op_collecting how)
{
	struct op_monitor *monitor = OP_NEW(struct op_monitor);

	*monitor = (struct op_monitor){ { start, stop, ask_for_sweep },
					how,
					op_worker_start("op-monitor"),
					eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
					.lock = PTHREAD_MUTEX_INITIALIZER };
	return monitor;
}

void op_monitor_free(struct op_monitor *monitor)
{
	if (!monitor)
		return;
	stop(&monitor->source);
	op_worker_finish(monitor->worker);
	close(monitor->wake_fd);
	op_list_deinit(&monitor->absences);
	free(monitor);
}

struct op_metric_source *op_monitor_source(struct op_monitor *monitor)
{
	return &monitor->source;
}

struct op_bpf_cost op_monitor_cost(struct op_monitor *monitor)
{
	if (!monitor)
		return (struct op_bpf_cost){ 0 };
	OP_LOCK(&monitor->lock);
	return monitor->cost;
}

void op_monitor_describe(struct op_monitor *monitor, struct op_list *lines)
{
	if (!monitor)
		return;
	OP_LOCK(&monitor->lock);
	OP_EACH (absence, monitor->absences)
		OP_PUSH(*lines, op_format("Not measured: %s", *absence));
	if (monitor->late_sweeps)
		OP_PUSH(*lines,
			op_format(
				"Windows whose metrics came late, and went into the next: %" PRIu64,
				monitor->late_sweeps));
}
