/* Turns a period of the history into evidence. */
#include "libpp/load/intervals.h"
#include "libpp/query/select.h"
#include "tools/opwhy/opwhy.h"

#include <errno.h>

#define MOST_STEPS 1500
#define MOST_TRIES 10
#define SHORT_LIFE_NS (10 * OP_SECOND)
/* A series is begun only by an amount that is at least this, in a second. That saves memory. */
#define LEAST_SECONDS 0.002
#define LEAST_BYTES 4096

struct level {
	double last, peak;
};

struct gathering {
	const struct subject *subject;
	struct op_evidence *evidence;
	OP_VEC(double) seconds;	   /* The measured time of each interval. */
	uint32_t first_with_waits; /* The first interval that has any. */
	/* The actors of the entries that were met lately, since a look-up takes long. */
	struct known {
		struct op_process_info process;
		uint32_t actors[2]; /* Its own and its swarm, each plus one; or 0. */
	} known[4096];

	/* The rest describes the window that is being read. */
	const struct op_metrics *metrics;
	const struct op_subject *measured;
	uint32_t interval;
	OP_VEC(struct level) levels; /* The memory of each actor. */
	OP_VEC(uint32_t) holders;    /* The actors that have some. */
};

void limit_query(struct timed_query *timed, const struct op_query *query,
		 struct op_time_range period)
{
	const uint64_t bounds[] = { period.from_wall_ns, period.until_wall_ns };

	timed->query = *query;
	timed->query.select.is_flushed = true;
	for (int i = 0; i < 2; i++) {
		snprintf(timed->texts[i], sizeof timed->texts[i], "@%.3f",
			 (double)bounds[i] / OP_SECOND);
		timed->values[i] = timed->texts[i];
		timed->query.select.spec.terms[OP_TAG_SINCE + i] =
			(struct op_term){ timed->texts[i], { &timed->values[i], 1, 1 } };
	}
}

uint32_t actor_of_process(struct op_evidence *evidence, const struct op_process_info *process,
			  bool is_swarm)
{
	OP_AUTO_FREE char *unit = op_cgroup_unit(process->cgroup);

	return op_evidence_actor(
		evidence,
		(struct op_actor){
			is_swarm ? NULL : process->name, process->job, process->user,
			process->cgroup, unit, *process->container ? process->container : NULL,
			process->start_wall_ns && !is_swarm ? process->start_wall_ns : UINT64_MAX,
			.pid = process->pid,
			.is_kernel = !is_swarm && *process->name == '[' && !process->uid &&
				     !strchr(process->name, ' ') &&
				     strcmp(process->name, op_other_processes.name) != 0 &&
				     strcmp(process->name, OP_UNKNOWN_NAME) != 0 });
}

static uint32_t number_actor(struct gathering *all, const struct op_process_info *process,
			     bool is_swarm)
{
	struct known *known =
		&all->known[op_hash_key(process, sizeof *process) % OP_LEN(all->known)];
	const struct op_spec *narrowing = &all->subject->narrowing;

	if (memcmp(&known->process, process, sizeof *process) != 0)
		*known = (struct known){ .process = *process };
	if (!known->actors[is_swarm]) {
		uint32_t actor = actor_of_process(all->evidence, process, is_swarm);

		all->evidence->actors.at[actor].is_selected |=
			all->subject->is_narrowed && !op_select_process(narrowing, process) &&
			op_term_has_cgroup(&narrowing->terms[OP_TAG_CGROUP], process->cgroup);
		known->actors[is_swarm] = actor + 1;
	}
	return known->actors[is_swarm] - 1;
}

static double figure(const struct gathering *all, unsigned metric)
{
	return (double)op_values_of(all->metrics, all->measured)[metric].value *
	       op_subject_kinds[all->measured->key.kind].metrics[metric].unit;
}

static void add(struct gathering *all, enum op_measure measure, uint32_t actor, double amount,
		double least)
{
	if (amount > 0 &&
	    (amount >= least || op_evidence_find(all->evidence, measure, actor, NULL)))
		op_evidence_add(all->evidence, (struct op_series){ NULL, measure, .actor = actor },
				all->interval, amount);
}

static bool is_in_swarm(const struct gathering *all, const struct op_process_info *process)
{
	double living = figure(all, OP_PROCESS_LIVING), end = figure(all, OP_PROCESS_END);

	if (!process->pid)
		return figure(all, OP_PROCESS_EXITS) >= living;
	return living <= 0 && figure(all, OP_PROCESS_CPU) < 1 &&
	       (end <= 0 || (uint64_t)(end * OP_SECOND) < process->start_wall_ns + SHORT_LIFE_NS) &&
	       (end > 0 || figure(all, OP_PROCESS_CPU) < 0.05);
}

static void add_level(struct gathering *all, uint32_t actor)
{
	const struct op_value *values = op_values_of(all->metrics, all->measured);

	OP_EXTEND(all->levels, (size_t)actor + 1);
	struct level *level = &all->levels.at[actor];

	if (level->peak <= 0)
		OP_PUSH(all->holders, actor);
	level->last += figure(all, OP_PROCESS_RESIDENT) + figure(all, OP_PROCESS_SWAPPED);
	/* The peak counts only for a process that has ended, or every passing buffer would. */
	double peak = figure(all, OP_PROCESS_FAILURES) > 0
			      ? (double)(values[OP_PROCESS_RESIDENT].most * OP_KIB)
			      : 0;

	level->peak = OP_MAX(OP_MAX(level->peak, peak), 1);
}

static void take_process(struct gathering *all, const struct op_process_info *process)
{
	double seconds = (double)all->metrics->measured_ns / OP_SECOND;
	bool is_swarm = is_in_swarm(all, process) && !(*process->name == '[' && process->pid);
	uint32_t own = number_actor(all, process, false);
	uint32_t actor = is_swarm ? number_actor(all, process, true) : own;

	add(all, OP_M_CPU, actor, figure(all, OP_PROCESS_CPU),
	    is_swarm ? 0 : LEAST_SECONDS * seconds);
	add(all, OP_M_SYSTEM, actor, figure(all, OP_PROCESS_SYSTEM), LEAST_SECONDS * seconds);
	add(all, OP_M_CPU_WAIT, actor, figure(all, OP_PROCESS_RUN_DELAY), LEAST_SECONDS * seconds);
	add(all, OP_M_READ, actor, figure(all, OP_PROCESS_READ), LEAST_BYTES * seconds);
	add(all, OP_M_WRITTEN, actor, figure(all, OP_PROCESS_WRITTEN), LEAST_BYTES * seconds);
	add(all, OP_M_SWITCHES, actor, figure(all, OP_PROCESS_SWITCHES), 0);
	add(all, OP_M_FAILURES, own, figure(all, OP_PROCESS_FAILURES), 0);
	add(all, OP_M_EXITS, own, figure(all, OP_PROCESS_EXITS), 0);
	if (is_swarm) {
		add(all, OP_M_EXITS, actor, figure(all, OP_PROCESS_EXITS), 0);
		op_evidence_add(all->evidence,
				(struct op_series){ process->name, OP_M_MEMBER, .actor = actor },
				all->interval, figure(all, OP_PROCESS_CPU));
	}
	if (!is_swarm || figure(all, OP_PROCESS_FAILURES) > 0)
		add_level(all, own);
	/* A pool has no start, and is known to exist only from the first window that has it. */
	if (!process->start_wall_ns || is_swarm) {
		struct op_actor *actors = all->evidence->actors.at;

		actors[own].first_step = OP_MIN(actors[own].first_step - 1, all->interval) + 1;
		actors[actor].first_step = OP_MIN(actors[actor].first_step - 1, all->interval) + 1;
	}
}

static void add_part(struct gathering *all, enum op_measure measure, double value, double capacity)
{
	if (value > 0)
		op_evidence_add(
			all->evidence,
			(struct op_series){ all->measured->key.name, measure, .actor = OP_MACHINE },
			all->interval, value)
			->capacity = capacity;
}

static void take_machine(struct gathering *all)
{
	double cpus = OP_MAX(figure(all, OP_MACHINE_CPUS), 1);

	all->evidence->cpus = cpus;
	all->evidence->memory_bytes = figure(all, OP_MACHINE_MEMORY);
	add_part(all, OP_M_STEAL, figure(all, OP_CPU_STEAL) / cpus, 0);
	add_part(all, OP_M_INTERRUPTS, figure(all, OP_CPU_INTERRUPT) / cpus, 0);
	add_part(all, OP_M_CPU_BUSY,
		 (figure(all, OP_CPU_USER) + figure(all, OP_CPU_SYSTEM) +
		  figure(all, OP_CPU_INTERRUPT)) /
			 cpus,
		 0);
	add_part(all, OP_M_SWAPPING,
		 figure(all, OP_MACHINE_SWAPPED_IN) + figure(all, OP_MACHINE_SWAPPED_OUT), 0);
}

static void take_metrics(void *context, uint32_t interval, const struct op_tables *tables,
			 const struct op_metrics *metrics)
{
	struct gathering *all = context;

	all->metrics = metrics;
	all->interval = interval;
	OP_EXTEND(all->seconds, (size_t)interval + 1);
	all->seconds.at[interval] += (double)metrics->measured_ns / OP_SECOND;
	OP_EACH (measured, metrics->subjects) {
		all->measured = measured;
		if (measured->key.kind == OP_OF_PROCESS)
			take_process(all, op_process_at(tables, measured->key.number));
		else if (measured->key.kind == OP_OF_MACHINE)
			take_machine(all);
		else if (measured->key.kind == OP_OF_DISK && measured->key.name)
			add_part(all, OP_M_DISK_BUSY, figure(all, OP_DISK_BUSY), 0);
		else if (measured->key.kind == OP_OF_FILESYSTEM && measured->key.name &&
			 figure(all, OP_FILESYSTEM_SIZE) > 0)
			add_part(all, OP_M_FILLING, figure(all, OP_FILESYSTEM_USED) + 1,
				 figure(all, OP_FILESYSTEM_SIZE));
		else if (measured->key.kind == OP_OF_CGROUP && measured->key.name)
			add_part(all, OP_M_CGROUP_THROTTLED, figure(all, OP_CGROUP_THROTTLED), 0);
	}
	OP_EACH (actor, all->holders) {
		struct level *level = &all->levels.at[*actor];

		add(all, OP_M_MEMORY, *actor, OP_MAX(level->last, level->peak), OP_MIB);
		*level = (struct level){ 0 };
	}
	all->holders.len = 0;
}

static uint32_t number_process(void *all, const struct op_process_info *process)
{
	return number_actor(all, process, false);
}

static void take_wait(void *context, uint32_t interval, uint32_t actor, enum op_reason reason,
		      double seconds)
{
	struct gathering *all = context;
	enum op_measure measure = measure_of_wait(reason);

	all->interval = interval;
	all->first_with_waits = OP_MIN(all->first_with_waits, interval);
	if (measure != OP_MEASURES)
		add(all, measure, actor, seconds, 0);
}

static void take_function(void *context, uint32_t interval, uint32_t actor, const char *name,
			  double seconds)
{
	op_evidence_add(((struct gathering *)context)->evidence,
			(struct op_series){ name, OP_M_FUNCTION, .actor = actor }, interval,
			seconds);
}

static int earliest_first(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_change *)a)->wall_ns,
			  ((const struct op_change *)b)->wall_ns);
}

static void take_times(const struct gathering *all, const struct op_profile *profile)
{
	static const enum op_change_type types[OP_HAPPENINGS] = {
		[OP_BOOT] = OP_CHANGE_GENERAL,	  [OP_OOM_KILL] = OP_CHANGE_OOM_KILL,
		[OP_CRASH] = OP_CHANGE_CRASH,	  [OP_RESTART] = OP_CHANGE_RESTART,
		[OP_NEW_BUILD] = OP_CHANGE_BUILD,
	};
	struct op_evidence *evidence = all->evidence;

	OP_EACH (interval, profile->intervals) {
		size_t i = evidence->steps.len;
		OP_AUTO_FREE char *mark =
			interval->mark && !op_starts_with(interval->mark, "OOM kill of ")
				? op_format("the bookmark '%s' was set", interval->mark)
				: NULL;

		OP_PUSH(evidence->steps,
			{ interval->span.from_wall_ns, interval->span.until_wall_ns,
			  i < all->seconds.len ? all->seconds.at[i] : 0 });
		if (mark)
			OP_PUSH(evidence->changes,
				{ interval->span.until_wall_ns,
				  op_strings_add(&evidence->strings, mark), OP_CHANGE_GENERAL });
	}
	OP_EACH (actor, evidence->actors)
		if (actor->first_step && actor->first_step <= evidence->steps.len)
			actor->since_wall_ns =
				OP_MIN(actor->since_wall_ns,
				       evidence->steps.at[actor->first_step - 1].from_wall_ns);
	OP_EACH (happened, profile->history.happenings) {
		OP_AUTO_FREE char *text = op_describe_happening(happened);

		if (happened->type < OP_HAPPENINGS)
			OP_PUSH(evidence->changes,
				{ happened->wall_ns, op_strings_add(&evidence->strings, text),
				  types[happened->type] });
	}
	if (all->first_with_waits < evidence->steps.len)
		evidence->waits_since_wall_ns =
			evidence->steps.at[all->first_with_waits].from_wall_ns;
	OP_SORT(evidence->changes, earliest_first);
	op_evidence_even_out(evidence);
}

static struct op_error *gather_once(const struct subject *subject, struct op_time_range period,
				    struct answer *answer)
{
	OP_AUTO_FREE struct gathering *all = OP_NEW(struct gathering);
	const struct op_survey survey = { number_process, take_metrics, take_wait,
					  answer->lacks_functions ? NULL : take_function, all };
	struct timed_query timed;

	all->subject = subject;
	all->first_with_waits = UINT32_MAX;
	all->evidence = &answer->evidence;
	limit_query(&timed, &subject->query, period);
	timed.query.survey = &survey;
	timed.query.select.with_resources = true;
	timed.query.group = (struct op_grouping){
		.depth = OP_DEPTH_SYMBOLS,
		.ignores_places = true,
		.folding = OP_FOLD_IF_LONG,
		.has_timeline = true,
		.interval_ns = op_timeline_interval_for(period.until_wall_ns - period.from_wall_ns,
							2 * OP_SECOND, MOST_STEPS),
		.metrics = OP_ALL_SUBJECTS & ~(1U << OP_OF_CPU | 1U << OP_OF_NET),
		.samples = OP_SAMPLES_OPTIONAL
	};
	struct op_error *err = op_profile_load(&timed.query, &answer->profile);

	if (!err) {
		take_times(all, answer->profile);
		answer->profile->query = &subject->query;
	}
	free(all->seconds.at);
	free(all->levels.at);
	free(all->holders.at);
	return err;
}

struct op_error *gather(const struct subject *subject, struct op_time_range period,
			struct answer *answer)
{
	struct op_error *err = gather_once(subject, period, answer);

	for (int tries = 1; err && err->errnum == ESTALE && tries < MOST_TRIES; tries++) {
		op_error_free(err);
		op_evidence_deinit(&answer->evidence);
		err = gather_once(subject, period, answer);
	}
	return err;
}
