/*
 * Internal to libimage: says which function a JIT compiler had at an address at a given time.
 *
 * A JIT describes its code in a perf map, which is text with no times, or in a jitdump, which also
 * has times, code and source lines. The recorder copies those files piece by piece into a log, and
 * notes when each piece arrived (libdb/format/frame.h).
 */
#pragma once

#include "libdb/format/frame.h"
#include "libimage/place.h"
#include "libutil/buffer.h"
#include "libutil/intern.h"

struct op_jit_function {
	uint64_t start, end;		 /* Run-time addresses. */
	uint64_t earliest_ns, latest_ns; /* It was loaded at some time between these two. */
	/* The position, plus one, of the last earlier function that overlaps its start; or 0. */
	size_t enclosing;
	const char *name;
	/* Its position in the order of reading. A later function replaces an earlier. */
	uint32_t arrival;
	bool is_timed; /* The JIT gave the time of loading, so the code was not there earlier. */
	struct op_cursor code;	/* Its machine code, if it comes from a jitdump. */
	struct op_cursor lines; /* Its debug entries, if it comes from a jitdump. */
	uint64_t moved_by;	/* How far the code has moved since those entries were written. */
};

/* A parsed log. A zeroed log is empty. */
struct op_jit_log {
	OP_VEC(struct op_jit_function) functions; /* They are sorted by start address. */
	struct op_strings names;
	OP_VEC(struct op_buffer) dumps; /* The jitdumps' bytes, into which the functions point. */
	uint16_t machine;		/* The jitdump's EM_* value. */
	bool is_cut; /* The log's end is missing, so nothing is certain after `last_seen_ns`. */
	uint64_t last_seen_ns; /* The earliest time at which the last piece may have arrived. */
	uint64_t damaged;      /* How many lines and records could not be read. */
};

/* Parses a run of pieces into a zeroed log, which copies what it needs. */
void op_jit_log_parse(struct op_jit_log *log, struct op_cursor bytes);
void op_jit_log_deinit(struct op_jit_log *log);
/*
 * Borrows the function that was at the place's address at the place's time. It returns NULL if
 * there was none or if it is uncertain which, and `*why` then tells those two cases apart.
 */
const struct op_jit_function *op_jit_log_find(const struct op_jit_log *log, struct op_place place,
					      enum op_unnamed *why);
/* Returns the source line of an address in the function, if its jitdump gave one. */
struct op_location op_jit_location(const struct op_jit_function *function, uint64_t address);

/* Returns the run-time address in a JIT's place, without the time that is packed above it. */
static inline uint64_t op_jit_address(struct op_place place)
{
	return place.offset & ((1ULL << OP_JIT_ADDRESS_BITS) - 1);
}
