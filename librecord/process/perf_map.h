/*
 * Follows the contents of a live process's perf map, and says what to add to its JIT's log. Most
 * JITs only append to their map, and those bytes are logged as they are. A hash of all that was
 * read shows whether a JIT has instead "rewritten" its map: changed it in place, truncated it or
 * replaced it. From then on, only the lines that the log lacks are logged (map_lines.h).
 */
#pragma once

#include "libutil/buffer.h"

/* Bytes for the log. They were written to the map at some time between the two times. */
struct op_map_piece {
	int fd; /* It is borrowed. With a size of 0, the map has changed but is not yet read. */
	uint64_t offset, size;
	bool restarts; /* The bytes do not continue the last line of the previous piece. */
	uint64_t earliest_ns, latest_ns;
};

typedef void op_map_piece_handler(void *context, const struct op_map_piece *piece);

/* Reading all of a large map is costly, so a poll may put that off, depending on its urgency. */
enum op_poll_urgency {
	OP_POLL_ROUTINE,
	OP_POLL_FOR_REPORT, /* A window ends, or the process has exited. */
	OP_POLL_LAST,
};

struct op_perf_map;

struct op_perf_map *op_perf_map_new(op_map_piece_handler *handle, void *context);
void op_perf_map_free(struct op_perf_map *map); /* Accepts NULL. */
/*
 * Passes what is new in the file `fd` to the handler. The file may differ from call to call.
 * `polled_ns` is when the map was last looked for, or 0.
 */
void op_perf_map_poll(struct op_perf_map *map, int fd, uint64_t polled_ns,
		      enum op_poll_urgency urgency);
