/* Counts one job, and prints each interval as it ends. */
#include "tools/ocount/utilization.h"

#include "libcli/watch.h"
#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

#define STOP_HINT "ocount: Press Ctl-c or 'kill -SIGINT %d' to stop counting\n"
#define TASK_CHECK_NS (100 * OP_MS)

struct run {
	const struct job *job;
	struct op_watch watch;
	struct op_plan plan;
	struct tally tally;
	struct utilization utilization;
	struct op_count_output output;
	bool is_paused, is_done;
	uint64_t counted_ns, counted_until_ns; /* in this interval, but for its pauses */
};

static void run_deinit(struct run *run)
{
	op_watch_end(&run->watch);
	tally_close(&run->tally);
	utilization_close(&run->utilization);
	op_plan_deinit(&run->plan);
}

static struct op_error *make_plan(struct op_plan *plan, const struct job *job)
{
	OP_EACH (path, job->tables)
		OP_TRY(op_formulas_read(&plan->formulas, *path));
	size_t own = plan->formulas.definitions.len;

	op_plan_init(plan, job->cpus.len);
	plan->splits_modes = job->splits_modes;
	OP_EACH (list, job->events)
		OP_TRY(op_plan_add_events(plan, *list));
	OP_EACH (name, job->metrics)
		OP_TRY(op_plan_add_metrics(plan, *name));
	/* A table that is given with no choice of metrics is meant whole. */
	for (size_t i = 0; !job->metrics.len && i < own; i++)
		if (op_is_metric(plan->formulas.definitions.at[i].name))
			OP_TRY(op_plan_add_metrics(plan, plan->formulas.definitions.at[i].name));
	if (plan->readouts.len || job->with_utilization)
		return NULL;
	OP_TRY(op_plan_add_events(plan, "default"));
	return plan->events.len ? NULL
				: op_plan_add_events(plan, job->cpus.len ? "context-switches"
									 : "task-clock");
}

static void explain_plan(const struct op_plan *plan, const struct job *job)
{
	bool hides_kernel = false;

	OP_EACH (doubt, plan->formulas.doubts)
		op_say(stderr, "ocount: warning: %s", *doubt);
	OP_EACH (event, plan->events) {
		hides_kernel |= !plan->may_count_kernel && !op_is_timer(&event->attr);
		if (job->verbose)
			op_say(stderr, "ocount: %s: type %u, config %#llx, config1 %#llx",
			       event->name, event->attr.type, event->attr.config,
			       event->attr.config1);
	}
	if (hides_kernel)
		op_say(stderr,
		       "ocount: events in the kernel are left out: counting them needs root, or "
		       "kernel.perf_event_paranoid at 1 or less");
}

static void count_time(struct run *run)
{
	uint64_t now_ns = op_now_ns();

	run->counted_ns += run->is_paused ? 0 : now_ns - run->counted_until_ns;
	run->counted_until_ns = now_ns;
}

static struct op_counted record_of(const struct run *run, const struct op_readout *readout,
				   const struct row *row)
{
	const struct job *job = run->job;
	struct op_counted record = {
		.kind = readout->is_metric ? OP_COUNTED_METRIC : OP_COUNTED_EVENT,
		.scope = run->tally.scope,
		.name = readout->name,
		.unit = readout->unit,
		.unit_mask = readout->unit_mask,
		.mode = readout->mode,
		.is_flag = job->showing != COUNTS && !readout->is_metric,
	};
	struct op_count counts[OP_MOST_COUNTED];

	/* On a CPU the kernel's clocks run on while it idles, but a formula means the time that it
	 * was busy. */
	for (size_t i = 0; i < run->plan.events.len; i++) {
		counts[i] = row->counts[i];
		if (readout->is_metric && job->cpus.len &&
		    op_is_timer(&run->plan.events.at[i].attr))
			counts[i].value = OP_MIN(counts[i].value, row->busy_ns);
	}
	record.value =
		op_readout_value(&run->plan, readout, counts, (double)run->counted_ns / OP_SECOND);
	memcpy(record.id, row->id, sizeof record.id);
	if (record.is_flag)
		record.value.number = record.value.number > (long double)job->threshold;
	return record;
}

static void put_block(struct run *run, struct op_count_block *block)
{
	block->end_wall_ns = op_clock_ns(CLOCK_REALTIME);
	op_counts_put(&run->output, block);
	free(block->records.at);
}

static void end_interval(struct run *run)
{
	count_time(run);
	tally_read(&run->tally);
	struct op_count_block block = { .counted_ns = run->counted_ns,
					.is_interval = run->job->interval_ns };

	for (int metrics = 0; metrics < 2; metrics++)
		OP_EACH (readout, run->plan.readouts)
			for (size_t i = 0; readout->is_metric == metrics && i < run->tally.rows.len;
			     i++)
				OP_PUSH(block.records,
					record_of(run, readout, &run->tally.rows.at[i]));
	if (run->job->with_utilization)
		utilization_add(&run->utilization, &block);
	put_block(run, &block);
	run->counted_ns = 0;
}

static struct op_error *mark(void *context, const char *text)
{
	struct run *run = context;
	struct op_count_block block = { 0 };

	if (run->is_done)
		return NULL;
	if (run->job->interval_ns)
		end_interval(run);
	OP_PUSH(block.records, { .kind = OP_COUNTED_MARK, .name = text });
	put_block(run, &block);
	return NULL;
}

static void hold(void *context, bool is_paused)
{
	struct run *run = context;

	count_time(run);
	run->is_paused = is_paused || run->is_done;
	tally_enable(&run->tally, !run->is_paused);
}

static void put_resources(struct run *run, uint64_t real_ns)
{
	const struct rusage *used = &run->watch.usage;
	long double real = (long double)real_ns / OP_SECOND,
		    user = op_timeval_seconds(used->ru_utime),
		    system = op_timeval_seconds(used->ru_stime);
	const struct {
		const char *name, *unit;
		long double number;
	} resources[] = {
		{ "real_time", "s", real },
		{ "user_time", "s", user },
		{ "system_time", "s", system },
		{ "cpu_share", "%", 100 * (user + system) / real },
		{ "peak_memory", "KB", used->ru_maxrss },
		{ "major_faults", "", used->ru_majflt },
		{ "minor_faults", "", used->ru_minflt },
		{ "voluntary_switches", "", used->ru_nvcsw },
		{ "involuntary_switches", "", used->ru_nivcsw },
		{ "read_from_disk", "bytes", 512.0L * used->ru_inblock },
		{ "written_to_disk", "bytes", 512.0L * used->ru_oublock },
	};
	struct op_count_block block = { .counted_ns = real_ns };

	for (size_t i = 0; i < OP_LEN(resources); i++)
		OP_PUSH(block.records,
			{ OP_COUNTED_RESOURCE, .name = resources[i].name, .unit = resources[i].unit,
			  .value = { resources[i].number, 1, NULL } });
	put_block(run, &block);
}

static bool have_all_ended(const struct job *job)
{
	OP_EACH (tid, job->threads)
		if (is_alive(*tid))
			return false;
	OP_EACH (pid, job->processes)
		if (op_proc_is_alive((uint32_t)*pid))
			return false;
	return counts_tasks(job);
}

/* A command that outlasts the last interval is still waited for. */
static void count_until_end(struct run *run)
{
	const struct job *job = run->job;
	const struct op_steered steered = { mark, hold, run };
	uint64_t due_ns = job->interval_ns ? run->counted_until_ns + job->interval_ns : UINT64_MAX,
		 intervals = 0;
	uint64_t longest_ns = counts_tasks(job) ? TASK_CHECK_NS : OP_HOUR;

	while ((!run->is_done && !ferror(stdout)) || run->watch.child) {
		uint64_t now_ns = op_now_ns();

		if (job->interval_ns && now_ns >= due_ns) {
			end_interval(run);
			due_ns += ((now_ns - due_ns) / job->interval_ns + 1) * job->interval_ns;
			run->is_done = ++intervals == job->most_intervals;
			due_ns = run->is_done ? UINT64_MAX : due_ns;
		}
		/* Even if the next one is due already, signals must have their turn. */
		now_ns = op_now_ns();
		uint64_t wait_ms =
			now_ns < due_ns ? OP_MIN(due_ns - now_ns, longest_ns) / OP_MS + 1 : 0;

		if ((run->is_done && !run->watch.child) ||
		    !op_watch_continues(&run->watch, (int)wait_ms, &steered) || have_all_ended(job))
			break;
	}
}

/* Its value needs an equals sign, so "--metrics ipc" runs ipc. */
static struct op_error *release(struct run *run)
{
	const char *name = run->job->command.at[0];
	struct op_error *err = op_watch_release(&run->watch, name);

	return err && err->errnum == ENOENT && op_list_has(&run->job->metrics, "*") &&
			       !strchr(name, '/')
		       ? op_remedy(err, "check its name; to choose metrics, write --metrics=%s",
				   name)
		       : err;
}

static struct op_error *count(struct run *run)
{
	const struct job *job = run->job;

	run->watch.duration_ns = job->duration_ns;
	run->watch.is_timer = counts_tasks(job);
	OP_TRY(op_watch_begin(&run->watch, &job->command));
	op_raise_limits();
	OP_TRY(make_plan(&run->plan, job));
	OP_TRY(tally_open(&run->tally, &run->plan, job, job->rows,
			  counts_tasks(job) ? 0 : run->watch.child));
	if (job->with_utilization)
		OP_TRY(utilization_open(&run->utilization, job));
	if (!job->command.len && !job->duration_ns)
		fprintf(job->style->is_structured ? stderr : stdout, STOP_HINT, getpid());
	fflush(stdout);
	OP_TRY(op_cli_open_output(job->output_file));
	explain_plan(&run->plan, job);
	if (!job->starts_paused && (job->cpus.len || counts_tasks(job)))
		tally_enable(&run->tally, true);
	uint64_t start_ns = run->counted_until_ns = op_now_ns();

	if (job->command.len)
		OP_TRY(release(run));
	op_cli_empty_output(job->output_file);
	op_counts_begin(&run->output);
	count_until_end(run);
	uint64_t real_ns = op_now_ns() - start_ns;

	if (!run->is_done)
		end_interval(run);
	if (job->command.len && !counts_tasks(job))
		put_resources(run, real_ns);
	op_counts_end(&run->output);
	if (job->starts_paused)
		op_watch_was_resumed(&run->watch, "ocount");
	return NULL;
}

struct op_error *job_run(const struct job *job, int *status)
{
	OP_AUTO(run_deinit)
	struct run run = { job, OP_WATCH_NONE, .is_paused = job->starts_paused,
			   .output = { stdout, job->style, .target = job->target } };
	struct op_error *err = count(&run);

	*status = run.watch.status;
	return err;
}
