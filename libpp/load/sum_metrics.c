#include "libpp/load/sum_metrics.h"

#include "libdb/format/metric_blocks.h"
#include "libpp/query/select.h"

#define REFUSED OP_SUBJECT_KINDS     /* The kind in the key of a subject that the terms refuse. */
#define SAME_BOOT_NS (5 * OP_SECOND) /* Each daemon that starts soon after a boot reports it. */

/*
 * A process is the same while it keeps its name, whatever else changes. Its latest entry is kept.
 */
static uint32_t number_process(struct op_metric_sums *sums, const struct op_process_info *process)
{
	struct op_history *history = &sums->profile->history;
	struct op_process_info identity =
		process->pid ? (struct op_process_info){ process->name, .pid = process->pid,
							 .start_wall_ns = process->start_wall_ns /
									  OP_SECOND }
			     : op_pool_of(*process);
	uint32_t number = OP_INTERN(sums->index, sums->identities, &identity, sizeof identity);

	if (number == history->processes.len)
		OP_PUSH(history->processes, *process);
	struct op_process_info *kept = &history->processes.at[number];
	bool has_other_parent = !process->pid && kept->parent_pid != process->parent_pid;

	*kept = *process;
	kept->parent_pid = has_other_parent ? 0 : kept->parent_pid;
	return number;
}

static struct op_subject_key key_of_process(struct op_metric_sums *sums,
					    const struct op_process_info *process)
{
	struct op_profile *profile = sums->profile;
	const struct op_query *query = profile->query;

	if (op_select_process(&query->select.spec, process) ||
	    !op_term_has_cgroup(&query->select.spec.terms[OP_TAG_CGROUP], process->cgroup))
		return (struct op_subject_key){ .kind = REFUSED };
	if (!query->group.joins_processes)
		return (struct op_subject_key){ NULL, OP_OF_PROCESS,
						number_process(sums, process) };
	OP_AUTO_FREE char *group = op_group_of_process(process, query->group.key);

	return (struct op_subject_key){ op_strings_add(&profile->strings, group), OP_OF_PROCESS,
					0 };
}

static bool selects_cgroup(const struct op_spec *spec, const char *path)
{
	return op_term_has_cgroup(&spec->terms[OP_TAG_CGROUP], path) &&
	       op_term_has_process(spec, OP_KEY_UNIT, &(struct op_process_info){ .cgroup = path });
}

static struct op_subject_key key_of(struct op_metric_sums *sums, const struct op_segment *segment,
				    struct op_subject_key key)
{
	const struct op_spec *spec = &sums->profile->query->select.spec;

	if ((key.kind == OP_OF_CPU &&
	     !op_term_has_number(&spec->terms[OP_TAG_CPU], key.number, true)) ||
	    (key.kind == OP_OF_CGROUP && (!key.name || !selects_cgroup(spec, key.name))))
		return (struct op_subject_key){ .kind = REFUSED };
	if (key.kind != OP_OF_PROCESS)
		return key;
	struct op_subject_key *known = &sums->keys.at[OP_MIN(key.number, sums->keys.len - 1)];

	if (!known->kind)
		*known = key_of_process(sums, op_process_at(&segment->tables, key.number));
	return *known;
}

static void add_happening(struct op_history *history, const struct op_metrics *metrics,
			  const struct op_subject *subject, uint32_t interval)
{
	const struct op_value *values = op_values_of(metrics, subject);
	struct op_happened happened = { values[OP_HAPPENING_TIME].least * OP_MS,
					values[OP_HAPPENING_COUNT].value, subject->key.name,
					subject->key.number, interval };

	if (happened.type == OP_BOOT) {
		happened.count = 1;
		OP_EACH (known, history->happenings)
			if (known->type == OP_BOOT &&
			    op_distance(known->wall_ns, happened.wall_ns) < SAME_BOOT_NS)
				return;
	}
	OP_PUSH(history->happenings, happened);
}

static void add_window(struct op_metric_sums *sums, const struct op_metric_walk *walk,
		       uint32_t interval)
{
	struct op_history *history = &sums->profile->history;
	const struct op_survey *survey = sums->profile->query->survey;

	op_metrics_clear(&sums->window);
	sums->window.measured_ns = walk->metrics.measured_ns;
	history->measured_ns += walk->metrics.measured_ns;
	if (survey)
		survey->metrics(survey->context, interval, &walk->segment->tables, &walk->metrics);
	OP_EACH (subject, walk->metrics.subjects) {
		if (survey && subject->key.kind < OP_OF_HAPPENING)
			continue;
		struct op_subject_key key = key_of(sums, walk->segment, subject->key);

		if (key.kind < OP_OF_HAPPENING)
			op_metrics_join(&sums->window, key, &walk->metrics, subject);
		else if (key.kind == OP_OF_HAPPENING && key.name)
			add_happening(history, &walk->metrics, subject, interval);
		else if (key.kind == OP_OF_ABSENCE && key.name &&
			 !op_list_has(&history->absences, key.name))
			op_list_add(&history->absences, key.name);
	}
	OP_EXTEND(history->intervals, (size_t)interval + 1);
	op_metrics_merge(&history->intervals.at[interval], &sums->window);
}

void op_sum_metrics(struct op_metric_sums *sums, const struct op_segment *segment,
		    const uint32_t *intervals)
{
	struct op_profile *profile = sums->profile;
	OP_AUTO_METRIC_WALK struct op_metric_walk walk = { segment, profile->query->group.metrics,
							   .strings = &profile->strings };

	sums->keys.len = 0;
	OP_EXTEND(sums->keys, segment->tables.processes.len + 1);
	while (walk.kinds && op_metric_walk_next(&walk))
		if (intervals[walk.window] != OP_UNSELECTED)
			add_window(sums, &walk, intervals[walk.window]);
	if (walk.is_damaged)
		op_list_add(&profile->history.absences,
			    "some windows, because their metrics are damaged");
}

static int earliest_first(const void *first, const void *second)
{
	const struct op_happened *a = first, *b = second;

	return a->interval != b->interval ? OP_COMPARE(a->interval, b->interval)
					  : OP_COMPARE(a->wall_ns, b->wall_ns);
}

void op_metric_sums_finish(struct op_metric_sums *sums)
{
	OP_EACH (metrics, sums->profile->history.intervals)
		op_metrics_end_merging(metrics);
	OP_SORT(sums->profile->history.happenings, earliest_first);
}

void op_metric_sums_deinit(struct op_metric_sums *sums)
{
	free(sums->identities.at);
	free(sums->index.slots);
	free(sums->keys.at);
	op_metrics_deinit(&sums->window);
}
