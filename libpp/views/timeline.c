#include "libpp/views/timeline.h"

static double seconds_of(const struct op_interval *interval)
{
	return (double)(interval->span.until_wall_ns - interval->span.from_wall_ns) / OP_SECOND;
}

double op_timeline_load(const struct op_timeline_row *row, const struct op_event_info *event)
{
	const struct op_interval *interval = row->interval;
	double available = seconds_of(interval) * interval->cpu_count;
	double busy = event->kind == OP_EVENT_CPU
			      ? op_seconds_of(event, row->samples, row->weight, interval->speed,
					      interval->cpu_khz)
			      : -1;

	if (busy < 0 || interval->cpu_count <= 0)
		return -1;
	return available > 0 ? OP_MIN(100 * busy / available, 100) : 0;
}

static double rate_of(const struct op_timeline_row *row)
{
	return row->load >= 0 ? row->load
			      : (double)row->weight / OP_MAX(seconds_of(row->interval), 0.001);
}

/*
 * Scales the rows' bars. Rows that have a load share one scale, and the others have a scale for
 * each event. A row of less than half a second is too noisy to set a scale.
 */
static void set_heights(const struct op_profile *profile, struct op_timeline_row *rows)
{
	OP_AUTO_FREE double *peaks = op_alloc(profile->events.len + 1, sizeof *peaks);

	for (int pass = 0; pass < 2; pass++) {
		for (struct op_timeline_row *row = rows; row < rows + profile->intervals.len;
		     row++) {
			double *peak = &peaks[row->load >= 0 ? 0 : row->interval->event + 1];

			if (!pass && seconds_of(row->interval) >= 0.5)
				*peak = OP_MAX(*peak, rate_of(row));
			if (pass && row->weight)
				row->height = rate_of(row) < *peak ? rate_of(row) / *peak : 1;
		}
	}
}

/* Inserts the entrant among the leaders, which are kept heaviest first, if it is heavy enough. */
static void rank(struct op_leader leaders[OP_MOST_LEADERS], struct op_leader entrant)
{
	for (size_t i = 0; i < OP_MOST_LEADERS; i++) {
		struct op_leader passed = leaders[i];

		if (entrant.weight > passed.weight) {
			leaders[i] = entrant;
			entrant = passed;
		}
	}
}

static void find_leaders(const struct op_profile *profile, struct op_timeline_row *rows,
			 enum op_ranking ranking)
{
	struct sum {
		uint64_t interval, what;
		struct op_leader leader;
	};
	OP_AUTO_FREE OP_VEC(struct sum) sums = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		const uint32_t numbers[] = { context->application, row->symbol, row->context };
		struct sum key = { context->interval,
				   ranking == OP_TOP_GROUPS
					   ? (uintptr_t)op_profile_group(profile, context)
					   : numbers[ranking],
				   { numbers[ranking], 0 } };
		uint32_t number = OP_INTERN(index, sums, &key, offsetof(struct sum, leader));

		if (sums.at)
			sums.at[number].leader.weight += row->weight;
	}
	OP_EACH (sum, sums)
		rank(rows[sum->interval].leaders[ranking], sum->leader);
}

struct op_timeline_row *op_timeline_rows(const struct op_profile *profile, bool by_group)
{
	struct op_timeline_row *rows = op_alloc(profile->intervals.len, sizeof *rows);

	OP_EACH (row, profile->rows) {
		struct op_timeline_row *sum = &rows[profile->contexts.at[row->context].interval];

		sum->samples += row->samples;
		sum->weight += row->weight;
	}
	for (size_t i = 0; i < profile->intervals.len; i++) {
		rows[i].interval = &profile->intervals.at[i];
		rows[i].load = op_timeline_load(&rows[i],
						&profile->events.at[rows[i].interval->event].info);
	}
	set_heights(profile, rows);
	find_leaders(profile, rows, OP_TOP_APPLICATIONS);
	find_leaders(profile, rows, OP_TOP_SYMBOLS);
	if (by_group)
		find_leaders(profile, rows, OP_TOP_GROUPS);
	return rows;
}

const char *op_timeline_leader_name(struct op_profile *profile, const struct op_timeline_row *row,
				    enum op_ranking ranking, size_t place, bool whole_paths)
{
	struct op_leader leader = row->leaders[ranking][place];

	if (!leader.weight)
		return NULL;
	if (ranking == OP_TOP_APPLICATIONS)
		return op_profile_image_name(profile, leader.number, whole_paths);
	if (ranking == OP_TOP_SYMBOLS)
		return op_profile_symbol_name(profile, leader.number);
	const char *group =
		op_group_name(op_profile_group(profile, &profile->contexts.at[leader.number]));

	return whole_paths || !*op_base_name(group) ? group : op_base_name(group);
}
