#include "libdb/retention/tiers.h"

#define MOST_MERGED_BYTES (32 * OP_MIB)
/* A report decodes all of a segment that its period cuts, so that must not take long. */
#define LONGEST_MERGED_NS (6 * OP_HOUR)
#define LONGEST_IN_LAST_TIER_NS OP_DAY

/* A set or a segment that is smaller than this is read quickly enough as it is. */
#define LEAST_ROLLED_UP_SET (8 * OP_MIB)
#define LEAST_ROLLED_UP_SEGMENT (128 * OP_KIB)
/* With fewer samples in a window, summing leaves nearly as many rows as there were. */
#define LEAST_SAMPLES_A_MINUTE 100000

static const struct op_grain_info *grain_of(const struct op_outline *outline)
{
	return op_grain_info(outline->name.grain);
}

static uint64_t bytes_in_tier(const struct op_outlines *outlines, unsigned tier)
{
	uint64_t bytes = 0;

	OP_EACH (outline, *outlines)
		bytes += grain_of(outline)->tier == tier ? outline->disk_bytes : 0;
	return bytes;
}

/* The newest segment stays as it is, because the numbering carries on from it. */
static bool can_coarsen(const struct op_outlines *outlines, const struct op_list *damaged,
			const struct op_outline *outline)
{
	return outline < outlines->at + outlines->len - 1 && grain_of(outline)->next &&
	       !op_list_has(damaged, outline->name.text);
}

static const struct op_outline *choose_first(const struct op_census *census,
					     const struct op_limits *limits,
					     const struct op_list *damaged)
{
	const struct op_outlines *outlines = &census->current;

	for (unsigned tier = 0; tier + 1 < OP_TIERS; tier++) {
		if (bytes_in_tier(outlines, tier) <= op_census_tier_share(census, limits))
			continue;
		OP_EACH (outline, *outlines)
			if (grain_of(outline)->tier == tier &&
			    can_coarsen(outlines, damaged, outline))
				return outline;
	}
	return outlines->at;
}

/*
 * How many segments from `first` on are merged into one. The result must stay small beside both
 * limits, because it is later removed as a whole.
 */
static size_t count_mergeable(const struct op_census *census, const struct op_limits *limits,
			      const struct op_list *damaged, const struct op_outline *first)
{
	/* The first merge saves little, so it needs nearly as much room again while it runs. */
	uint64_t room = first->name.grain == OP_GRAIN_RECORDED
				? limits->bytes / 32
				: op_census_tier_share(census, limits) / 2;
	uint64_t most_bytes = OP_MIN(room, MOST_MERGED_BYTES), bytes = first->disk_bytes;
	uint64_t most_ns = op_grain_info(grain_of(first)->next)->next ? LONGEST_MERGED_NS
								      : LONGEST_IN_LAST_TIER_NS;
	const struct op_outline *next = first + 1;

	if (limits->age_ns)
		most_ns = OP_MIN(limits->age_ns / 8, most_ns);
	while (can_coarsen(&census->current, damaged, next) &&
	       next->name.grain == first->name.grain &&
	       next->name.first == next[-1].name.last + 1 &&
	       next->header_hash == first->header_hash &&
	       (bytes += next->disk_bytes) <= most_bytes &&
	       next->end_wall_ns - first->start_wall_ns <= most_ns)
		next++;
	return (size_t)(next - first);
}

/* Whether `later` begins in the hour in which `earlier` ends. */
static bool share_an_hour(const struct op_outline *earlier, const struct op_outline *later)
{
	return (earlier->end_wall_ns - OP_SEAMLESS_NS) / OP_HOUR ==
	       (later->start_wall_ns + OP_SEAMLESS_NS) / OP_HOUR;
}

bool op_tiers_choose(const struct op_census *census, const struct op_limits *limits,
		     const struct op_list *damaged, struct op_coarsening *job)
{
	const struct op_outlines *outlines = &census->current;
	const struct op_outline *first = choose_first(census, limits, damaged), *edge;

	if (!can_coarsen(outlines, damaged, first))
		return false;
	job->run = first;
	job->count = count_mergeable(census, limits, damaged, first);
	job->before = job->after = 0;
	if (grain_of(first)->is_folded) /* Its paths were chosen when it was folded. */
		return true;
	for (edge = first; edge > outlines->at && share_an_hour(edge - 1, first); edge--)
		job->before++;
	const struct op_outline *last = first + job->count - 1;

	for (edge = last + 1;
	     edge < outlines->at + outlines->len && !edge->is_journal && share_an_hour(last, edge);
	     edge++)
		job->after++;
	return true;
}

/*
 * Roll-ups are all removed when the last tier is full, and history would otherwise be removed. They
 * come back only once it has room to spare, so that they are not made and removed in turn.
 */
static bool has_room_for_rollups(const struct op_census *census, const struct op_limits *limits)
{
	OP_EACH (outline, census->current)
		if (outline->rollups)
			return true;
	return !limits->bytes || bytes_in_tier(&census->current, OP_TIERS - 1) <
					 op_census_tier_share(census, limits) / 4;
}

static bool is_worth_making(const struct op_outline *outline, enum op_rollup rollup)
{
	const struct op_grain_info *grain = grain_of(outline);

	switch (rollup) {
	case OP_ROLLUP_MINUTE:
		return outline->longest_window_ns < OP_MINUTE &&
		       (double)outline->samples * OP_MINUTE >=
			       (double)outline->recorded_ns * LEAST_SAMPLES_A_MINUTE;
	case OP_ROLLUP_5_MINUTES:
		return !grain->is_folded && grain->next;
	default: /* In a shorter segment, the 5-minute roll-up has only a window or two. */
		return grain->next && outline->recorded_ns > 10 * OP_MINUTE;
	}
}

bool op_tiers_choose_rollup(const struct op_census *census, const struct op_limits *limits,
			    const struct op_list *damaged, size_t *at, enum op_rollup *rollup)
{
	const struct op_outlines *outlines = &census->current;
	uint64_t bytes = 0;

	OP_EACH (outline, *outlines)
		bytes += outline->disk_bytes;
	if (bytes < LEAST_ROLLED_UP_SET || !has_room_for_rollups(census, limits))
		return false;
	for (*at = outlines->len; (*at)--;) {
		const struct op_outline *outline = &outlines->at[*at];

		if (outline->is_journal || outline->disk_bytes < LEAST_ROLLED_UP_SEGMENT ||
		    op_list_has(damaged, outline->name.text))
			continue;
		for (*rollup = 0; *rollup < OP_ROLLUPS; ++*rollup)
			if (!(outline->rollups >> *rollup & 1) && is_worth_making(outline, *rollup))
				return true;
	}
	return false;
}
