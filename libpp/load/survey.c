#include "libpp/load/survey.h"

/*
 * A folded row is left out if it has less than this many CPUs, and a function if it has ten times
 * that.
 */
#define LEAST_ROW_CPUS 0.003

struct op_surveyed_function {
	uint32_t interval, number, symbol, unused; /* These are its key. */
	double seconds;
};

static uint32_t number_of(struct op_surveyor *surveyor, const struct op_tables *tables,
			  uint32_t process)
{
	const struct op_survey *survey = surveyor->profile->query->survey;

	OP_EXTEND(surveyor->numbers, (size_t)process + 1);
	if (!surveyor->numbers.at[process])
		surveyor->numbers.at[process] =
			survey->number(survey->context, op_process_at(tables, process)) + 1;
	return surveyor->numbers.at[process] - 1;
}

static double length_of(const struct op_profile *profile, uint32_t interval)
{
	struct op_time_range span = profile->intervals.at[interval].span;

	return (double)(span.until_wall_ns - span.from_wall_ns) / OP_SECOND;
}

static void add_functions(struct op_surveyor *surveyor, const struct op_segment *segment,
			  const struct op_group *group, struct op_surveyed_function key)
{
	const struct op_event_info *event =
		&segment->header.events[segment->tables.contexts.at[group->context].event];
	double least = op_segment_is_folded(segment)
			       ? LEAST_ROW_CPUS * length_of(surveyor->profile, key.interval)
			       : 0;
	uint32_t image = op_number_code(surveyor->numbering, group->code);

	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		double seconds = op_seconds_of(event, row->samples, row->weight,
					       surveyor->profile->intervals.at[key.interval].speed,
					       segment->header.machine.cpu_khz);

		if (seconds < least)
			continue;
		key.symbol = op_profile_span_at(surveyor->profile, image, row->offset)->symbol;
		uint32_t number = OP_INTERN(surveyor->index, surveyor->functions, &key,
					    offsetof(struct op_surveyed_function, seconds));

		surveyor->functions.at[number].seconds += seconds;
	}
}

unsigned op_kinds_unsurveyed(const struct op_survey *survey)
{
	return survey ? ~(1U << OP_EVENT_SYNC | 1U << OP_EVENT_SAMPLED_WAIT |
			  (survey->function ? 1U << OP_EVENT_CPU : 0))
		      : 0;
}

void op_survey_group(struct op_surveyor *surveyor, const struct op_segment *segment,
		     const struct op_group *group, uint32_t interval)
{
	const struct op_survey *survey = surveyor->profile->query->survey;
	const struct op_context *labels = &segment->tables.contexts.at[group->context];
	const struct op_event_info *event = &segment->header.events[labels->event];
	uint64_t weight = 0;

	if (!labels->process || labels->process > segment->tables.processes.len ||
	    interval >= surveyor->profile->intervals.len)
		return;
	uint32_t number = number_of(surveyor, &segment->tables, labels->process - 1);

	if (survey->function && event->kind == OP_EVENT_CPU && labels->fold != OP_FOLD_PATH &&
	    labels->event == op_header_find_kind(&segment->header, OP_EVENT_CPU))
		add_functions(surveyor, segment, group,
			      (struct op_surveyed_function){ interval, .number = number });
	if (event->kind != OP_EVENT_SYNC && event->kind != OP_EVENT_SAMPLED_WAIT)
		return;
	for (size_t i = 0; i < group->row_count; i++)
		weight += group->rows[i].weight;
	survey->wait(survey->context, interval, number, labels->reason, (double)weight / OP_SECOND);
}

void op_survey_end_segment(struct op_surveyor *surveyor)
{
	struct op_profile *profile = surveyor->profile;
	const struct op_survey *survey = profile->query->survey;

	OP_EACH (function, surveyor->functions)
		if (profile->symbols.at[function->symbol].is.name &&
		    function->seconds >=
			    10 * LEAST_ROW_CPUS * length_of(profile, function->interval))
			survey->function(survey->context, function->interval, function->number,
					 op_profile_symbol_name(profile, function->symbol),
					 function->seconds);
	surveyor->functions.len = surveyor->numbers.len = 0;
	op_index_clear(&surveyor->index);
}

void op_surveyor_deinit(struct op_surveyor *surveyor)
{
	free(surveyor->numbers.at);
	free(surveyor->functions.at);
	free(surveyor->index.slots);
}
