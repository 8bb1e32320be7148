/*
 * Which segments a set of samples has. A segment's directory is named FIRST-LAST, for its windows'
 * sequence numbers, and FIRST-LAST.GRAIN once it has been made coarser. A coarser segment takes the
 * place of those in its range the moment that it appears, so merging is one rename.
 */
#pragma once

#include "libdb/format/model.h"
#include "libutil/text.h"

struct op_segment_name {
	uint64_t first, last, grain;
	char text[64];
};

struct op_segment_names {
	struct op_segment_name *at;
	size_t len, cap;
};

/* Fills `names` in order. `replaced`, unless NULL, gets those that a merge has yet to remove. */
struct op_error *op_segments_list(int set_dir, struct op_segment_names *names,
				  struct op_list *replaced);
struct op_segment_name op_segment_name_of(const struct op_segment *segment);

/* Whether the journal that starts with this sequence number is among them. */
static inline bool op_segments_reach(const struct op_segment_names *names, uint64_t sequence)
{
	return names->len && names->at[names->len - 1].last >= sequence;
}
