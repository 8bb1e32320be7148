/*
 * Builds the reply to a status request, on the main thread. Whatever could be stuck is asked on
 * another thread and with a time limit, so the reply always comes at once.
 */
#include "daemon/daemon.h"

#include "daemon/cost.h"
#include "libutil/clock.h"
#include "libutil/lock.h"

#define PATIENCE_NS (250 * OP_MS)

static bool differs_from_shift(struct daemon *daemon, const struct op_settings *stored,
			       bool is_service)
{
	OP_LOCK(&daemon->shift_lock);
	return op_settings_need_reload(stored, &daemon->shift->settings, is_service);
}

/* Reads what needs the disk, or a lock that is held across disk I/O. */
static void run_probe(void *argument)
{
	struct daemon *daemon = argument;
	OP_AUTO(op_settings_deinit) struct op_settings stored = { 0 };
	bool is_service = op_is_history_dir(daemon->session.path);

	daemon->probed.len = 0;
	repairs_run(&daemon->repairs);
	if (op_failed(is_service ? op_settings_load_service(&stored)
				 : op_settings_load(&stored, daemon->session.dir)) ||
	    differs_from_shift(daemon, &stored, is_service))
		op_put_format(&daemon->probed,
			      "The daemon keeps the settings that it started with, and not those "
			      "above or the limits below; %s applies the new ones without a gap\n",
			      is_service ? "systemctl reload opscope" : "opctl --reload");
	OP_AUTO_FREE char *problem = op_keeper_problem(daemon->session.keeper);

	if (problem)
		op_put_format(&daemon->probed, "Problem: %s\n", problem);
}

static void put_probed(struct daemon *daemon, struct op_buffer *text)
{
	if (!op_worker_backlog(daemon->prober) &&
	    op_worker_await(daemon->prober, op_worker_add(daemon->prober, run_probe, daemon),
			    PATIENCE_NS))
		op_put(text, daemon->probed.at, daemon->probed.len);
	else
		op_put_format(text, "Problem: the session directory is slow to respond, so its "
				    "settings and limits were not checked\n");
}

static void put_totals(const struct op_counts *totals, struct op_buffer *text)
{
	op_put_format(text,
		      "Samples taken: %" PRIu64 "\nSamples lost: %" PRIu64
		      "\nTimes throttled: %" PRIu64 "\n",
		      totals->samples + totals->lost + totals->filtered, totals->lost,
		      totals->throttled);
	if (totals->filtered)
		op_put_format(text, "Samples outside the image filter: %" PRIu64 "\n",
			      totals->filtered);
}

static void put_cost(const struct daemon *daemon, struct op_buffer *text)
{
	struct cost cost = cost_measure(daemon->shift->live, daemon->shift->monitor);

	cost.cpu_ns[COST_BPF] += daemon->past_bpf_ns;
	double cpu = (double)cost_sum(cost.cpu_ns) / OP_SECOND,
	       age = (double)(op_now_ns() - daemon->started_ns) / OP_SECOND;
	OP_AUTO_FREE char *memory = op_format_size(cost_sum(cost.bytes));

	op_put_format(text,
		      "Daemon cost: %.2f s of CPU in %.0f s (%.3f%% of one CPU), %s of memory\n",
		      cpu, age, 100 * cpu / age, memory);
	for (size_t part = 0; part < COST_PART_COUNT; part++) {
		OP_AUTO_FREE char *size = op_format_size(cost.bytes[part]);

		if (!cost.cpu_ns[part] && !cost.bytes[part])
			continue;
		op_put_format(text, "  of which the %s: ", cost_part_names[part]);
		if (cost.cpu_ns[part])
			op_put_format(text, "%.2f s of CPU, ",
				      (double)cost.cpu_ns[part] / OP_SECOND);
		op_put_format(text, "%s of memory\n", size);
	}
}

static void put_shift(struct daemon *daemon, struct op_buffer *text)
{
	OP_LOCK(&daemon->shift_lock);
	struct shift *shift = daemon->shift;
	OP_AUTO_LIST struct op_list lines = { 0 };
	struct op_counts totals = op_live_status(shift->live, PATIENCE_NS, &lines);
	char *skipped = op_setup_describe_cpus(&shift->setup);

	op_put_format(text, "%s\n", op_live_is_sampling(shift->live) ? "running" : "paused");
	put_totals(&totals, text);
	put_cost(daemon, text);
	governor_describe(&shift->governor, text);
	op_monitor_describe(shift->monitor, &lines);
	if (skipped)
		OP_PUSH(lines, skipped);
	OP_EACH (line, lines) {
		OP_AUTO_FREE char *printable = op_printable(*line);

		op_put_format(text, "%s\n", printable);
	}
}

char *daemon_describe(struct daemon *daemon)
{
	struct op_buffer text = { 0 };

	put_shift(daemon, &text);
	put_probed(daemon, &text);
	repairs_describe(&daemon->repairs, &text);
	return op_buffer_text(&text);
}
