/* Finds the times of a query from the outlines of its segments. */
#include "libpp/load/load.h"
#include "libpp/load/period.h"
#include "libpp/load/sources.h"

struct op_error *op_query_extent(const struct op_query *query, struct op_extent_in_time *extent)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = OP_NEW(struct op_profile);
	OP_AUTO(op_outlines_deinit) struct op_outlines outlines = { 0 };
	double samples = 0, seconds = 0;

	profile->query = query;
	OP_TRY(op_sources_open(profile));
	OP_TRY(op_sources_outline(profile, &outlines));
	extent->stored = (struct op_time_range){ UINT64_MAX, 0 };
	OP_EACH (outline, outlines) {
		if (outline->end_wall_ns)
			extent->stored = (struct op_time_range){
				OP_MIN(extent->stored.from_wall_ns, outline->start_wall_ns),
				OP_MAX(extent->stored.until_wall_ns, outline->end_wall_ns)
			};
		samples += (double)outline->samples;
		seconds += (double)outline->recorded_ns / OP_SECOND;
	}
	extent->samples_a_second = samples / OP_MAX(seconds, 1);
	if (!extent->stored.until_wall_ns)
		return op_sources_explain_empty(profile);
	return op_period_bounds(query, &outlines, &extent->asked.from_wall_ns,
				&extent->asked.until_wall_ns);
}
