/* Writes the notes on which span of time a profile really covers. */
#include "libpp/model/profile.h"

#include "libutil/when.h"

#define MOST_LISTED 5

static uint64_t length_of(const struct op_time_range *stretch)
{
	return op_distance(stretch->from_wall_ns, stretch->until_wall_ns);
}

static int longest_first(const void *a, const void *b)
{
	return OP_COMPARE(length_of(b), length_of(a));
}

/* Lists the longest gaps in order of time, and sums up the rest. */
static void explain_gaps(const struct op_coverage *coverage, const struct op_notes *notes)
{
	size_t count = coverage->gaps.len, listed = OP_MIN(count, MOST_LISTED);
	OP_AUTO_FREE struct op_time_range *gaps =
		op_memdup(coverage->gaps.at, count * sizeof *gaps);
	uint64_t rest_ns = 0;

	qsort(gaps, count, sizeof *gaps, longest_first);
	op_sort_by_first_u64(gaps, listed, sizeof *gaps);
	for (size_t i = 0; i < listed; i++)
		op_note(notes, "Gap: %s to %s (%s)", op_time_text(gaps[i].from_wall_ns).text,
			op_time_text(gaps[i].until_wall_ns).text,
			op_duration_text(length_of(&gaps[i])).text);
	for (size_t i = listed; i < count; i++)
		rest_ns += length_of(&gaps[i]);
	if (count > listed)
		op_note(notes, "Shorter gaps: %zu (%s in all)", count - listed,
			op_duration_text(rest_ns).text);
}

void op_profile_explain_span(const struct op_profile *profile, const struct op_notes *notes)
{
	const struct op_coverage *coverage = &profile->coverage;

	op_note(notes, "Span: %s to %s (%s recorded)",
		op_time_text(coverage->span.from_wall_ns).text,
		op_time_text(coverage->span.until_wall_ns).text,
		op_duration_text(coverage->recorded_ns).text);
	explain_gaps(coverage, notes);
	for (size_t i = 0; i < coverage->steps_back.len && i < MOST_LISTED; i++)
		op_note(notes, "Clock: it went back from %s to %s",
			op_time_text(coverage->steps_back.at[i].from_wall_ns).text,
			op_time_text(coverage->steps_back.at[i].until_wall_ns).text);
	if (coverage->grain)
		op_note(notes, "Merged: until %s, into windows of up to %s%s; the totals are exact",
			op_time_text(coverage->merged_until_wall_ns).text,
			op_duration_text(op_grain_info(coverage->grain)->window_ns).text,
			op_grain_info(coverage->grain)->is_folded ? ", the oldest by function"
			: coverage->grain >= OP_GRAIN_LEAVES && profile->stack_depth
				? ", the oldest without callers"
				: "");
}
