/*
 * Reads the text of a JIT's perf map, whose lines are "START SIZE NAME". The recorder and the
 * reports must agree on what it says.
 */
#pragma once

#include "libutil/buffer.h"

struct op_map_line {
	const char *text; /* The whole line, without the spaces around it. */
	const char *name; /* It is NULL if the line does not start with two numbers. */
	uint64_t start, size;
	size_t end_offset; /* Where the line ends in the map. */
};

/*
 * Cuts the line at `*offset`, which starts as 0, out of the map in place, and moves `*offset` past
 * it. Returns false if there is no further whole line.
 */
bool op_next_map_line(struct op_buffer *map, size_t *offset, struct op_map_line *line);
