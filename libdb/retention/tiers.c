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

static bool can_follow(const struct op_outline *earlier, const struct op_outline *later)
{
	return later->name.grain == earlier->name.grain &&
	       later->name.first == earlier->name.last + 1 &&
	       later->header_hash == earlier->header_hash;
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
	while (can_coarsen(&census->current, damaged, next) && can_follow(next - 1, next) &&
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

	if (outline->disk_bytes < LEAST_ROLLED_UP_SEGMENT)
		return false;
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

static bool share_a_slot(const struct op_outline *a, const struct op_outline *b,
			 enum op_rollup rollup)
{
	return op_slot_of(a->start_wall_ns, op_rollups[rollup].window_ns) ==
	       op_slot_of(b->start_wall_ns, op_rollups[rollup].window_ns);
}

/*
 * Returns how many segments a long roll-up in `first` would cover, or 0 if none is due. None is
 * while its window is still being recorded, or is passing from one tier to the next. So a roll-up
 * is made once for each tier, and goes with its first segment when that is merged.
 */
static size_t count_for_long_rollup(const struct op_outlines *outlines,
				    const struct op_list *damaged, const struct op_outline *first,
				    enum op_rollup rollup)
{
	const struct op_outline *next = first, *end = outlines->at + outlines->len;
	uint64_t bytes = 0, recorded_ns = 0;

	if (first > outlines->at && share_a_slot(first - 1, first, rollup) &&
	    first[-1].header_hash == first->header_hash)
		return 0;
	for (; next < end && share_a_slot(first, next, rollup) &&
	       next->header_hash == first->header_hash;
	     next++) {
		if (next->is_journal || (next > first && !can_follow(next - 1, next)) ||
		    op_list_has(damaged, next->name.text))
			return 0;
		bytes += next->disk_bytes;
		recorded_ns += next->recorded_ns;
	}
	return next < end && bytes >= LEAST_ROLLED_UP_SEGMENT &&
			       recorded_ns > 2 * op_rollups[rollup - 1].window_ns
		       ? (size_t)(next - first)
		       : 0;
}

bool op_tiers_choose_rollup(const struct op_census *census, const struct op_limits *limits,
			    const struct op_list *damaged, struct op_coarsening *job,
			    enum op_rollup *rollup)
{
	const struct op_outlines *outlines = &census->current;
	uint64_t bytes = 0;

	OP_EACH (outline, *outlines)
		bytes += outline->disk_bytes;
	if (bytes < LEAST_ROLLED_UP_SET || !has_room_for_rollups(census, limits))
		return false;
	for (size_t at = outlines->len; at--;) {
		job->run = &outlines->at[at];
		if (job->run->is_journal || op_list_has(damaged, job->run->name.text))
			continue;
		for (*rollup = 0; *rollup < OP_ROLLUPS; ++*rollup) {
			if (job->run->rollups >> *rollup & 1)
				continue;
			job->count = *rollup < OP_FIRST_LONG_ROLLUP
					     ? is_worth_making(job->run, *rollup)
					     : count_for_long_rollup(outlines, damaged, job->run,
								     *rollup);
			if (job->count)
				return true;
		}
	}
	return false;
}
