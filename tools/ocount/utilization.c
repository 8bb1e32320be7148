#include "tools/ocount/utilization.h"

#include "libutil/file.h"

struct shares {
	double of[OP_MODE_BOTH]; /* busy, and then by mode */
	size_t threads;		 /* that it is the sum of */
};

struct op_error *utilization_open(struct utilization *utilization, const struct job *job)
{
	struct op_plan *plan = &utilization->plan;

	OP_EACH (cpu, job->cpus)
		OP_PUSH(utilization->places, op_cpu_place(*cpu));
	op_plan_init(plan, true);
	if (!op_failed(op_plan_add_events(plan, "msr/tsc/,ref-cycles")) && plan->events.len == 2)
		OP_TRY(tally_open(&utilization->tally, plan, job, BY_CPU, 0));
	tally_enable(&utilization->tally, true);
	read_times(&utilization->before);
	return NULL;
}

/* In this interval: another user of the counters may have kept these from their turn. */
static bool has_counts(const struct utilization *utilization)
{
	OP_EACH (row, utilization->tally.rows)
		if (!row->counts[0].running_ns || !row->counts[1].running_ns)
			return false;
	return utilization->tally.rows.len;
}

static struct shares shares_of(const struct utilization *utilization, size_t index,
			       struct op_cpu_ticks before, struct op_cpu_ticks now)
{
	double all = (double)(now.all - before.all);

	if (now.all <= before.all)
		return (struct shares){ .threads = 0 };
	struct shares shares = { { 0, 100 * (double)(now.user - before.user) / all,
				   100 * (double)(now.kernel - before.kernel) / all },
				 1 };

	shares.of[0] = shares.of[OP_MODE_USER] + shares.of[OP_MODE_KERNEL];
	if (has_counts(utilization)) {
		const struct op_count *counts = utilization->tally.rows.at[index].counts;

		shares.of[0] = OP_MIN(100 * (double)op_count_scaled(counts[1]) /
					      (double)OP_MAX(op_count_scaled(counts[0]), 1),
				      100);
	}
	return shares;
}

static void add_records(const struct utilization *utilization, struct op_count_block *block,
			struct op_counted record, struct shares shares)
{
	record.kind = OP_COUNTED_UTILIZATION;
	record.name = "utilization";
	record.unit = "%";
	for (record.mode = 0; record.mode < OP_MODE_BOTH; record.mode++) {
		record.source = !record.mode && has_counts(utilization) ? "counters" : "scheduler";
		record.value = shares.threads
				       ? (struct op_value){ shares.of[record.mode] /
								    (double)shares.threads,
							    1, NULL }
				       : (struct op_value){ .problem = "no clock tick has passed" };
		OP_PUSH(block->records, record);
	}
}

static void add_core(const struct utilization *utilization, struct op_count_block *block,
		     struct op_cpu_place core, const struct shares *by_thread)
{
	struct op_counted record = { .scope = "core" };
	struct shares sum = { .threads = 0 };

	OP_EACH (place, utilization->places) {
		const struct shares *its = &by_thread[place - utilization->places.at];

		for (size_t i = 0; place->core == core.core && i < OP_LEN(sum.of); i++)
			sum.of[i] += its->of[i];
		sum.threads += place->core == core.core ? its->threads : 0;
	}
	name_core(record.id, core);
	add_records(utilization, block, record, sum);
	record.scope = "cpu";
	OP_EACH (place, utilization->places) {
		snprintf(record.id, sizeof record.id, "%u", place->cpu);
		if (place->core == core.core)
			add_records(utilization, block, record,
				    by_thread[place - utilization->places.at]);
	}
}

void utilization_add(struct utilization *utilization, struct op_count_block *block)
{
	OP_AUTO_FREE struct shares *shares = op_alloc(utilization->places.len, sizeof *shares);
	OP_AUTO_FREE __typeof__(utilization->before) before = utilization->before;
	OP_AUTO_FREE struct op_cpus cores = { 0 };

	memset(&utilization->before, 0, sizeof utilization->before);
	read_times(&utilization->before);
	if (utilization->tally.plan)
		tally_read(&utilization->tally);
	for (size_t i = 0; i < utilization->places.len; i++) {
		uint32_t cpu = utilization->places.at[i].cpu;

		if (cpu < before.len && cpu < utilization->before.len)
			shares[i] = shares_of(utilization, i, before.at[cpu],
					      utilization->before.at[cpu]);
	}
	OP_EACH (place, utilization->places) {
		if (!op_cpus_have(&cores, place->core))
			add_core(utilization, block, *place, shares);
		OP_PUSH(cores, place->core);
	}
}

void utilization_close(struct utilization *utilization)
{
	tally_close(&utilization->tally);
	op_plan_deinit(&utilization->plan);
	free(utilization->places.at);
	free(utilization->before.at);
}
