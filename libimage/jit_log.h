/* Internal to libimage: which function a JIT had at an address at a given time. */
#pragma once

#include "libdb/format/frame.h"
#include "libimage/place.h"
#include "libutil/buffer.h"
#include "libutil/intern.h"

struct op_jit_function {
	uint64_t start, end;
	uint64_t earliest_ns, latest_ns; /* it took the address at some time in between */
	/* once sorted: the number, plus one, of the last that reaches past its start */
	size_t enclosing;
	const char *name;
	uint32_t arrival;
	bool is_timed;		/* the JIT gave the time, so the code was not there before it */
	struct op_cursor code;	/* from a jitdump */
	struct op_cursor lines; /* likewise: its debug entries */
	uint64_t moved_by;	/* since those were written */
};

struct op_jit_log {
	OP_VEC(struct op_jit_function) functions;
	struct op_strings names;
	OP_VEC(struct op_buffer) dumps;
	uint16_t machine;
	bool is_cut;	       /* its end is missing, so nothing is certain after: */
	uint64_t last_seen_ns; /* the earliest time at which its last piece may have arrived */
	uint64_t damaged;      /* lines and records that could not be read */
};

void op_jit_log_parse(struct op_jit_log *log, struct op_cursor bytes);
void op_jit_log_deinit(struct op_jit_log *log);
/* NULL if there is none, or if it is uncertain which; `*why` then says which of the two. */
const struct op_jit_function *op_jit_log_find(const struct op_jit_log *log, struct op_place place,
					      enum op_unnamed *why);
struct op_location op_jit_location(const struct op_jit_function *function, uint64_t address);

static inline uint64_t op_jit_address(struct op_place place)
{
	return place.offset & ((1ULL << OP_JIT_ADDRESS_BITS) - 1);
}
