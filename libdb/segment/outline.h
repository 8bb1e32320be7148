/*
 * An outline is a summary of a segment: its times, size, bookmarks and kept images. It is stored in
 * a small file inside the segment, so that weeks of history can be surveyed without reading them.
 * If that file is missing or damaged, the outline is computed from the segment's tables.
 */
#pragma once

#include "libdb/format/block.h"
#include "libdb/segment/listing.h"
#include "libutil/intern.h"

/* A bookmark. Setting one ends the open window. */
struct op_mark {
	const char *text;
	/* The end and the sequence number of the window that it ended. */
	uint64_t wall_ns, sequence;
	uint8_t session_uuid[16];
};

/*
 * A roll-up is a folded copy of a segment, with longer windows, in a file inside that segment.
 * A report on a long period reads it instead. It can be removed, and made again, at any time.
 *
 * A roll-up with windows of over an hour is "long". It also covers the later segments that begin in
 * the same window, and its windows follow the local time of the daemon that made it.
 */
enum op_rollup {
	OP_ROLLUP_MINUTE,
	OP_ROLLUP_5_MINUTES,
	OP_ROLLUP_HOUR,
	OP_ROLLUP_3_HOURS,
	OP_ROLLUP_12_HOURS,
	OP_ROLLUPS
};

#define OP_FIRST_LONG_ROLLUP OP_ROLLUP_3_HOURS
#define OP_SHORT_ROLLUPS ((1U << OP_FIRST_LONG_ROLLUP) - 1) /* A bit for each of the others. */

#define OP_ROLLUP_PREFIX "rollup-"

struct op_rollup_info {
	const char *file;
	uint64_t window_ns;
};

extern const struct op_rollup_info op_rollups[OP_ROLLUPS];

/* Numbers the merged window of this length in which a window that starts at `wall_ns` belongs. */
uint64_t op_slot_of(uint64_t wall_ns, uint64_t window_ns);

/* Its strings belong to the `struct op_outlines` that holds it. */
struct op_outline {
	struct op_segment_name name;
	bool is_journal; /* The segment is still open. */
	/*
	 * The segment has no outline file, as when it predates the limits on size and age. For a
	 * journal, this is set only if it predates them.
	 */
	bool is_unstored;
	bool is_damaged; /* The outline file exists, but cannot be decoded. */
	uint8_t session_uuid[16];
	/* `events` has the events' names, with commas between them. */
	const char *boot_id, *events;
	uint64_t header_hash; /* A hash of the header, equal for segments that can be merged. */
	/*
	 * The earliest and latest wall-clock times in the segment. If the clock was stepped, they
	 * need not be the start of the first window and the end of the last.
	 */
	uint64_t start_wall_ns, end_wall_ns;
	uint64_t closed_ns, closed_wall_ns; /* The end of the last window, on both clocks. */
	/* `recorded_ns` is the sum of the windows' lengths. */
	uint64_t recorded_ns, longest_window_ns, samples, disk_bytes;
	OP_VEC(struct op_mark) marks;
	unsigned rollups;      /* A bit for each enum op_rollup that the segment has. */
	uint64_t rollup_bytes; /* Their part of `disk_bytes`. */
};

void op_outline_deinit(struct op_outline *outline);
/* Encodes the contents of a segment's outline file. */
void op_put_outline_blocks(struct op_codec *codec, struct op_buffer *out,
			   const struct op_segment *segment, uint64_t disk_bytes);

/* The outlines of a set, in order, with the journal's last. A zeroed structure is empty. */
struct op_outlines {
	struct op_outline *at;
	size_t len, cap;
	struct op_strings strings;
	/* An I/O error, which may be temporary, kept a file from being read. */
	bool has_unread_files;
	/* If this is set, it is called for each file in images/ that a segment refers to. */
	void (*see_kept)(void *context, const struct op_outline *outline, const char *name);
	void *context;
};

/* Adds the outlines of all of a set's segments. It starts again if a merge gets in the way. */
struct op_error *op_outlines_read(int set_dir, struct op_outlines *outlines);
/* Adds the outline of one sealed segment. The error's errnum is ESTALE if the segment is gone. */
struct op_error *op_outlines_add(int set_dir, const struct op_segment_name *name,
				 struct op_outlines *outlines);
void op_outlines_deinit(struct op_outlines *outlines);
