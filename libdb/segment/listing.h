/*
 * Lists the sealed segments of a set of samples. A segment's directory is named FIRST-LAST, for its
 * windows' sequence numbers, or FIRST-LAST.GRAIN once it has been downsampled. A segment of a
 * higher grain replaces those in its range the moment that it appears, so one rename commits a
 * merge.
 */
#pragma once

#include "libdb/format/model.h"
#include "libutil/text.h"

struct op_segment_name {
	uint64_t first, last, grain; /* Two sequence numbers, and an enum op_grain. */
	char text[64];		     /* The directory's name. */
};

struct op_segment_names {
	struct op_segment_name *at;
	size_t len, cap;
};

/*
 * Fills `names` in order of sequence; the caller frees `names->at`. Segments that a merge has
 * replaced but not yet removed are left out, and are added to `replaced` unless it is NULL.
 */
struct op_error *op_segments_list(int set_dir, struct op_segment_names *names,
				  struct op_list *replaced);
struct op_segment_name op_segment_name_of(const struct op_segment *segment);

/* Whether the segments reach this sequence number. If a journal starts there, it is sealed. */
static inline bool op_segments_reach(const struct op_segment_names *names, uint64_t sequence)
{
	return names->len && names->at[names->len - 1].last >= sequence;
}
