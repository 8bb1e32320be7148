/*
 * Finds the lines of a rewritten perf map that a JIT's log still lacks. In a map, and in the log,
 * an address belongs to the last line that covers it. A line is therefore needed if it has never
 * been logged, and also if the log has since given one of its addresses to another line.
 */
#pragma once

#include "librecord/capture/space.h"
#include "libutil/intern.h"

struct op_logged_line {
	uint64_t hash;
	uint32_t
		count; /* How often the line has occurred so far in the text that is being taken. */
	uint32_t most; /* The most times that it has occurred in one text. */
};

/* What has been logged so far. Zeroed is empty. */
struct op_map_lines {
	struct op_space
		owners; /* For each address, the hash of the line that the log gives it to. */
	OP_VEC(struct op_logged_line) logged;
	struct op_index index; /* It finds a line in `logged` by its hash. */
};

/*
 * Takes the whole text of a map, which it changes, and appends the lines that must be logged to
 * `needed`. It then counts them as logged.
 */
void op_map_lines_take(struct op_map_lines *lines, struct op_buffer *text,
		       struct op_buffer *needed);
void op_map_lines_deinit(struct op_map_lines *lines);
