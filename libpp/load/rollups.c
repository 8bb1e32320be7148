#include "libpp/load/rollups.h"

#include "libdb/segment/fold.h"
#include "libimage/bounds.h"
#include "libpp/load/intervals.h"
#include "libpp/load/sources.h"
#include "libutil/when.h"

/* Up to these sizes on disk, a report on the exact samples takes well under a second. */
#define MOST_EXACT_STACK_BYTES (4 * OP_MIB)
#define MOST_EXACT_PAGE_BYTES (2 * OP_MIB)
#define MOST_EXACT_FLAT_BYTES (32 * OP_MIB)
#define MOST_EXACT_SAMPLES 500000 /* About as many as there are in 4 MB. */
#define MOST_EXACT_AMOUNT_ROWS 1000
/* Each bar of a page's timeline has its own rows for all the common paths. */
#define MOST_BARS 40
#define MOST_PAGE_ROWS 250000
/* The timeline of a longer period gets intervals that long roll-ups can serve. */
#define MOST_NS_BY_THE_HOUR (36 * OP_HOUR)

struct op_error *op_rollup_plan_make(struct op_rollup_plan *plan, struct op_period *period,
				     const struct op_profile *profile)
{
	OP_AUTO(op_outlines_deinit) struct op_outlines outlines = { 0 };
	const struct op_grouping *by = &profile->query->group;
	const struct op_term *terms = profile->query->select.spec.terms;
	bool has_stacks = by->depth == OP_DEPTH_STACKS, is_history = false,
	     has_long_rollups = false;
	uint64_t span_ns = 0, window_ns = 0;
	double bytes = 0;

	/* Roll-ups pool the light processes, so a PID may not be found in them. */
	if (by->folding == OP_FOLD_NEVER || by->is_by_address || profile->query->naming.frames ||
	    terms[OP_TAG_TGID].text || terms[OP_TAG_PROCESS].text)
		return NULL;
	OP_TRY(op_sources_outline(profile, &outlines));
	OP_EACH (outline, outlines) {
		uint64_t inside_ns = op_period_time_in(period, outline);

		is_history |= outline->rollups || op_grain_info(outline->name.grain)->is_folded;
		if (!inside_ns)
			continue;
		span_ns += inside_ns;
		bytes += (double)(outline->disk_bytes - outline->rollup_bytes) * (double)inside_ns /
			 (double)outline->recorded_ns;
		has_long_rollups |= outline->rollups & ~OP_SHORT_ROLLUPS;
		if (outline->rollups & OP_SHORT_ROLLUPS &&
		    !op_grain_info(outline->name.grain)->is_folded)
			window_ns = OP_MAX(window_ns,
					   op_rollups[__builtin_ctz(outline->rollups)].window_ns);
	}
	if (by->samples == OP_SAMPLES_UNREAD && span_ns <= MOST_NS_BY_THE_HOUR)
		return NULL;
	if (has_long_rollups && span_ns > MOST_NS_BY_THE_HOUR)
		window_ns = op_rollups[OP_FIRST_LONG_ROLLUP].window_ns;
	bool is_large = (uint64_t)bytes > (!has_stacks	      ? MOST_EXACT_FLAT_BYTES
					   : by->has_timeline ? MOST_EXACT_PAGE_BYTES
							      : MOST_EXACT_STACK_BYTES);

	*plan = (struct op_rollup_plan){ period,
					 by->folding == OP_FOLD_ALWAYS || (is_history && is_large),
					 .has_timeline = by->has_timeline };
	if (plan->is_on && by->has_timeline && !by->interval_ns)
		period->interval_ns = OP_MAX(
			period->interval_ns,
			op_timeline_interval_for(has_stacks ? span_ns : 0, window_ns, MOST_BARS));
	if (plan->is_on && by->has_timeline && has_stacks)
		plan->most_interval_rows =
			OP_MAX(MOST_PAGE_ROWS / (span_ns / period->interval_ns + 1), 1);
	return NULL;
}

unsigned op_rollup_plan_usable(const struct op_rollup_plan *plan, const struct op_outline *outline)
{
	uint64_t zone_ns = (uint64_t)llabs(op_zone_offset_ns(outline->start_wall_ns));
	unsigned usable = 0;

	if (!op_period_holds_segment(plan->period, outline))
		return 0;
	/* A window must lie within one interval, and intervals follow the local time. */
	for (enum op_rollup rollup = 0; rollup < OP_ROLLUPS; rollup++)
		if (!plan->has_timeline ||
		    (plan->period->interval_ns % op_rollups[rollup].window_ns == 0 &&
		     (rollup >= OP_FIRST_LONG_ROLLUP ||
		      zone_ns % op_rollups[rollup].window_ns == 0)))
			usable |= 1U << rollup;
	return usable & outline->rollups;
}

bool op_rollup_plan_takes(const struct op_rollup_plan *plan, const struct op_segment *rollup)
{
	OP_EACH (window, rollup->windows)
		if (!op_period_holds_window(plan->period, &rollup->header, window) ||
		    (plan->has_timeline &&
		     !op_fits_one_interval(window, plan->period->interval_ns)))
			return false;
	return true;
}

bool op_deserves_exact_reading(const struct op_profile *profile)
{
	uint64_t selected = 0, all = 0;

	if (!profile->coverage.has_rollups || profile->query->group.folding != OP_FOLD_IF_LONG ||
	    profile->query->group.depth != OP_DEPTH_STACKS)
		return false;
	bool has_amounts =
		false; /* Their samples are bytes or microseconds, so rows are counted. */

	OP_EACH (row, profile->rows)
		selected += row->samples;
	OP_EACH (event, profile->events) {
		all += event->counts.samples;
		has_amounts |= op_is_resource(event->info.kind);
	}
	return (has_amounts ? profile->rows.len <= MOST_EXACT_AMOUNT_ROWS &&
				      op_spec_process_term(&profile->query->select.spec)
			    : selected <= MOST_EXACT_SAMPLES) &&
	       selected < all / 2;
}

/*
 * The next four make a reading of only what has to be folded. It looks into long roll-ups too, to
 * skip the segments that they stand for.
 */
static bool may_need_folding(void *context, const struct op_outline *outline)
{
	struct op_rollup_plan *plan = context;
	unsigned usable = op_rollup_plan_usable(plan, outline);

	return usable ? usable & ~OP_SHORT_ROLLUPS
		      : !op_grain_info(outline->name.grain)->is_folded &&
				op_period_wants_segment(plan->period, outline);
}

static unsigned usable_by_plan(void *plan, const struct op_outline *outline)
{
	return op_rollup_plan_usable(plan, outline);
}

static bool taken_by_plan(void *plan, const struct op_segment *rollup)
{
	return op_rollup_plan_takes(plan, rollup);
}

static bool is_unfolded(void *unused, const struct op_segment *segment)
{
	(void)unused;
	return !op_segment_is_folded(segment);
}

struct op_error *op_rollup_plan_read(struct op_rollup_plan *plan, int images_dir, int set_dir,
				     const char *set_path, const struct op_reading *reading)
{
	if (!plan->is_on || !reading->with_stacks)
		return op_samples_read(set_dir, set_path, reading);
	OP_AUTO_FOLDER struct op_folder *folder = op_folder_new(op_bounds_finder_new(images_dir));
	OP_AUTO_LIST struct op_list damage = { 0 }; /* The second reading reports it. */
	const struct op_reading unfolded = { .segment = is_unfolded,
					     .context = plan,
					     .with_stacks = true,
					     .strings = reading->strings,
					     .damage = &damage,
					     .wants = may_need_folding,
					     .rollups = usable_by_plan,
					     .takes_long_rollup = taken_by_plan };
	const struct op_reading survey = op_folder_survey(folder, &unfolded);

	OP_TRY(op_samples_read(set_dir, set_path, &survey));
	const struct op_reading filter = op_folder_filter(folder, reading);

	return op_samples_read(set_dir, set_path, &filter);
}
