#include "libdb/format/grain.h"

#include "libutil/clock.h"

static const struct op_grain_info grains[OP_GRAIN_COUNT] = {
	[OP_GRAIN_RECORDED] = { "recorded", "as recorded", .next = OP_GRAIN_MERGED },
	[OP_GRAIN_MERGED] = { "merged", "windows of 5 min", "merged into windows of 5 minutes",
			      5 * OP_MINUTE, 1, OP_GRAIN_FOLDED, false },
	[OP_GRAIN_LEAVES] = { "leaves", "windows of 5 min, no callers", NULL, 5 * OP_MINUTE, 2,
			      OP_GRAIN_FOLDED_HOURS, false },
	[OP_GRAIN_HOURS] = { "hours", "windows of 1 h, no callers", NULL, OP_HOUR, .tier = 3 },
	[OP_GRAIN_FOLDED] = { "folded", "windows of 5 min, functions only, rare paths folded",
			      "reduced to functions, with rare call paths folded", 5 * OP_MINUTE, 2,
			      OP_GRAIN_FOLDED_HOURS, true },
	[OP_GRAIN_FOLDED_HOURS] = { "folded-hours",
				    "windows of 1 h, functions only, rare paths folded",
				    "merged into windows of an hour", OP_HOUR, 3,
				    .is_folded = true },
};

const struct op_grain_info *op_grain_info(uint64_t grain)
{
	return &grains[OP_MIN(grain, OP_GRAIN_COUNT - 1)];
}
