/*
 * What a segment holds, in brief. It is stored beside the segment, so that weeks of history can be
 * surveyed without reading them, and is worked out from the segment where that file is no good.
 */
#pragma once

#include "libdb/format/block.h"
#include "libdb/segment/listing.h"
#include "libutil/intern.h"

struct op_mark {
	const char *text;
	uint64_t wall_ns, sequence; /* of the end of the window that it closed */
	uint8_t session_uuid[16];
};

struct op_outline {
	struct op_segment_name name;
	bool is_journal;
	bool is_unstored, is_damaged; /* it has no outline file; or one that is no good */
	uint8_t session_uuid[16];
	const char *boot_id, *events;
	uint64_t likeness; /* equal for segments that can be merged */
	/* The earliest and the latest. After a step of the clock, they need not be its two ends. */
	uint64_t start_wall_ns, end_wall_ns;
	uint64_t closed_ns, closed_wall_ns; /* the end of its last window */
	uint64_t recorded_ns, longest_window_ns, samples, disk_bytes;
	OP_VEC(struct op_mark) marks;
};

void op_outline_deinit(struct op_outline *outline);
/* Encodes the contents of a segment's outline file. */
void op_put_outline_blocks(struct op_codec *codec, struct op_buffer *out,
			   const struct op_segment *segment, uint64_t disk_bytes);

/* The outlines of a set, in order, with the journal's last. Zeroed is empty. */
struct op_outlines {
	struct op_outline *at;
	size_t len, cap;
	struct op_strings strings;
	bool has_unread_files; /* the disk failed to read one, which may pass */
	/* May be set: is told of each file in images/ that a segment refers to. */
	void (*see_kept)(void *context, const struct op_outline *outline, const char *name);
	void *context;
};

struct op_error *op_outlines_read(int set_dir, struct op_outlines *outlines);
/* Adds one sealed segment's. The error's errnum is ESTALE if the segment is gone. */
struct op_error *op_outlines_add(int set_dir, const struct op_segment_name *name,
				 struct op_outlines *outlines);
void op_outlines_deinit(struct op_outlines *outlines);
