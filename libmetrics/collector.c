#include "libmetrics/collector.h"

#include "libmetrics/process/scan.h"
#include "libmetrics/process/tracker.h"

#define JUST_BOOTED_NS (10 * OP_MINUTE)

struct op_collector {
	struct op_host host;
	struct op_meters meters;
	struct op_stacked_disks stacked;
	struct op_mounts mounts;
	struct op_cgroup_tree cgroups;
	struct op_tracker *tracker;
	struct op_task_feed *feed;   /* If it is NULL, processes are read from /proc. */
	struct op_error *feed_error; /* Why there is no feed. */
	struct op_scan scan;
	uint64_t lost_records; /* The feed's count at the last gathering. */
	/*
	 * The kernel's count of OOM kills, and by how many it is ahead of those that were reported.
	 */
	uint64_t oom_kills;
	int64_t unnamed_oom_kills;
	uint64_t gathered_ns, stored_ns; /* When the readings of the last two sweeps were taken. */
};

static void list_processes(struct op_collector *collector)
{
	op_tracker_begin(collector->tracker);
	bool is_listed = collector->feed ? op_task_feed_drain(collector->feed, true,
							      op_tracker_take, collector->tracker)
					 : op_scan_list(&collector->scan, &collector->host,
							op_tracker_take, collector->tracker);

	op_tracker_end(collector->tracker, is_listed);
	if (!is_listed)
		op_host_lacks(&collector->host, "running processes: they cannot be listed");
	if (!collector->feed) {
		op_host_lacks(&collector->host,
			      "how processes ended, and the names of short ones: %s",
			      collector->feed_error->message);
		return;
	}
	uint64_t lost = op_task_feed_totals(collector->feed).lost;

	if (lost > collector->lost_records) {
		op_host_lacks(&collector->host,
			      "some short processes: they came faster than they could be read");
		collector->cgroups.is_current = false;
	}
	collector->lost_records = lost;
}

/* A victim may take a while to exit, so it gets until the next sweep to be named. */
static void notice_unnamed_oom_kills(struct op_collector *collector)
{
	uint64_t count = op_machine_meter(&collector->meters)->readings[OP_MACHINE_OOM_KILLS];
	int64_t rise = collector->stored_ns && count > collector->oom_kills
			       ? (int64_t)(count - collector->oom_kills)
			       : 0;
	int64_t *unnamed = &collector->unnamed_oom_kills, may_wait = collector->feed ? rise : 0;

	collector->oom_kills = count;
	*unnamed += rise - (int64_t)op_tracker_take_oom_kills(collector->tracker);
	for (; *unnamed > may_wait; --*unnamed)
		op_host_notice(&collector->host, OP_OOM_KILL, op_clock_ns(CLOCK_REALTIME),
			       op_strdup("the OOM killer ended a process"));
}

static void read_cgroups(struct op_collector *collector)
{
	collector->cgroups.is_current &=
		collector->feed != NULL; /* Only the feed tells of new ones. */
	op_cgroup_tree_read(&collector->cgroups, &collector->host, &collector->stacked);
}

/* The processes are listed right after the CPUs are read, so that the two agree. */
void op_collector_gather(struct op_collector *collector)
{
	struct op_host *host = &collector->host;

	collector->gathered_ns = op_now_ns();
	host->errands.waited_ns = 0;
	op_read_disks(host, &collector->meters, &collector->stacked);
	op_read_interfaces(host, &collector->meters);
	op_collector_drain(collector);
	read_cgroups(collector);
	op_read_machine(host, &collector->meters);
	list_processes(collector);
	notice_unnamed_oom_kills(collector);
	op_read_filesystems(host, &collector->meters, &collector->mounts);
}

static void store_meters(struct op_collector *collector, struct op_sweep *sweep)
{
	op_meters_store(&collector->meters, sweep);
	op_cgroup_tree_store(&collector->cgroups, sweep);
	sweep->metrics.measured_ns = OP_MAX(collector->gathered_ns - collector->stored_ns, 1);
	collector->stored_ns = collector->gathered_ns;
}

/* The kernel's own count is of one moment, at which the daemon's threads are all awake. */
static void store_run_queue(struct op_sweep *sweep)
{
	struct op_metrics *metrics = &sweep->metrics;
	uint64_t cpu_us = 0, delay_ms = 0;
	bool has_delays = false;

	OP_EACH (subject, metrics->subjects) {
		if (subject->key.kind != OP_OF_PROCESS)
			continue;
		cpu_us += op_values_of(metrics, subject)[OP_PROCESS_CPU].value;
		delay_ms += op_values_of(metrics, subject)[OP_PROCESS_RUN_DELAY].value;
		has_delays |= op_subject_has(subject, OP_PROCESS_RUN_DELAY);
	}
	if (has_delays)
		op_metrics_set(metrics, op_sweep_subject(sweep, OP_OF_MACHINE, 0, NULL),
			       OP_MACHINE_RUNNABLE, cpu_us / 1000 + delay_ms);
}

void op_collector_store(struct op_collector *collector, struct op_sweep *sweep)
{
	store_meters(collector, sweep);
	op_tracker_store(collector->tracker, sweep);
	store_run_queue(sweep);
	op_host_store(&collector->host, sweep);
}

struct op_collector *op_collector_new(const struct op_collecting *how)
{
	struct op_collector *collector = OP_NEW(struct op_collector);
	struct op_sweep *first = op_sweep_new(0);
	uint64_t uptime_ns = op_clock_ns(CLOCK_BOOTTIME);

	collector->host.root = how->root;
	collector->feed_error = *how->root ? op_fail("the machine is made up")
					   : op_task_feed_open(&collector->feed);
	collector->tracker =
		op_tracker_new(&collector->host, &collector->cgroups, how->keeps_command_lines);
	op_collector_gather(collector);
	store_meters(collector, first);
	op_sweep_free(first);
	if (uptime_ns < JUST_BOOTED_NS && !*how->root)
		op_host_notice(&collector->host, OP_BOOT,
			       (op_clock_ns(CLOCK_REALTIME) - uptime_ns) / OP_SECOND * OP_SECOND,
			       op_strdup("the machine booted"));
	return collector;
}

void op_collector_free(struct op_collector *collector)
{
	op_task_feed_close(collector->feed);
	op_error_free(collector->feed_error);
	op_scan_deinit(&collector->scan);
	op_tracker_free(collector->tracker);
	op_cgroup_tree_deinit(&collector->cgroups);
	op_mounts_deinit(&collector->mounts);
	op_meters_deinit(&collector->meters);
	op_host_deinit(&collector->host);
	free(collector->stacked.at);
	free(collector);
}

int op_collector_fd(const struct op_collector *collector)
{
	return collector->feed ? op_task_feed_fd(collector->feed) : -1;
}

void op_collector_drain(struct op_collector *collector)
{
	if (!collector->feed ||
	    !collector->stored_ns) /* The first records need the first listing. */
		return;
	op_tracker_begin(collector->tracker);
	op_task_feed_drain(collector->feed, false, op_tracker_take, collector->tracker);
	op_tracker_end(collector->tracker, false);
}

uint64_t op_collector_bpf_ns(const struct op_collector *collector)
{
	return collector->feed ? op_task_feed_totals(collector->feed).cpu_ns : 0;
}
