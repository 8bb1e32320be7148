#include "libdb/format/block_types.h"

#define CARRIED .is_archived = true, .is_pushed = true
#define LOCAL .is_archived = true, .stays_on_host = true
#define SKIPPABLE .may_skip = true

static const struct op_block_rules table[OP_BLOCK_TYPES] = {
	[OP_BLOCK_HEADER] = { "a header", .merging = OP_KEEP_FIRST, CARRIED },
	[OP_BLOCK_TABLES] = { "images and contexts", .merging = OP_RENUMBER, CARRIED },
	[OP_BLOCK_NODES] = { "callers", .merging = OP_RENUMBER, CARRIED },
	[OP_BLOCK_ROWS] = { "samples", .merging = OP_SUM, CARRIED },
	[OP_BLOCK_WINDOW] = { "windows", .merging = OP_SUM, CARRIED },
	[OP_BLOCK_FILES] = { "a list of files", SKIPPABLE, .merging = OP_DERIVE },
	[OP_BLOCK_SPARE_TABLES] = { "spare tables", SKIPPABLE, .merging = OP_DERIVE },
	[OP_BLOCK_OUTLINE] = { "an outline", SKIPPABLE, .merging = OP_DERIVE },
	[OP_BLOCK_KEPT] = { "a list of kept images", SKIPPABLE, .merging = OP_DERIVE },
	[OP_BLOCK_JIT_PIECE] = { "a JIT's map", .merging = OP_CANNOT_MERGE, CARRIED },
	[OP_BLOCK_TRACE] = { "a trace", SKIPPABLE, .merging = OP_CANNOT_MERGE },
	[OP_BLOCK_FUNCTION_RANGES] = { "a binary's functions", .merging = OP_CANNOT_MERGE,
				       CARRIED },
	[OP_BLOCK_NAMES] = { "a binary's names", .merging = OP_CANNOT_MERGE, CARRIED },
	[OP_BLOCK_ELF_LAYOUT] = { "a binary's layout", .merging = OP_CANNOT_MERGE, CARRIED },
	[OP_BLOCK_LEDGER] = { "a ledger of copies", SKIPPABLE, .merging = OP_DERIVE },
	[OP_BLOCK_PROCESSES] = { "processes", SKIPPABLE, .merging = OP_RENUMBER, LOCAL },
	[OP_BLOCK_METRICS] = { "metrics", SKIPPABLE, .merging = OP_SUM, LOCAL },
};

const struct op_block_rules *op_block_rules(unsigned type)
{
	return &table[type < OP_BLOCK_TYPES ? type : 0];
}

static bool survives(const struct op_block_rules *rules, enum op_segment_use use)
{
	if (rules->merging == OP_DERIVE)
		return true;
	return use == OP_FOR_MERGING	 ? rules->merging != OP_CANNOT_MERGE
	       : use == OP_FOR_ARCHIVING ? rules->is_archived
					 : rules->is_pushed || rules->stays_on_host;
}

const char *op_segment_would_drop(const struct op_segment *segment, enum op_segment_use use)
{
	for (unsigned type = 1; type < OP_BLOCK_TYPES; type++)
		if (segment->block_types >> type & 1 && !survives(&table[type], use))
			return table[type].contents;
	return segment->has_unknown ? "data that only a newer opscope understands" : NULL;
}
