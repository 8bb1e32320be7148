/* The descent goes from a rise in some actor's amount down to the function that explains it. */
#pragma once

#include "libutil/intern.h"

/*
 * How well a frame names the cause. A function of the best rank that explains the rise is chosen.
 */
enum op_code_rank { OP_CODE_KERNEL, OP_CODE_LIBRARY, OP_CODE_PROGRAM, OP_CODE_SCRIPT };

enum op_side { OP_USUALLY, OP_DURING, OP_SIDES };

struct op_descent_function {
	const char *name; /* It is borrowed and interned. It is NULL for all unnamed code. */
	enum op_code_rank rank;
	uint32_t tag; /* It is for the caller, and is kept from the function's first frame. */
};

struct op_descent_stack {
	uint32_t first, count; /* Its part of `frames`, from the leaf outwards. */
	enum op_side side;
	double amount;
	double samples; /* The independent draws behind the amount, or 0 if that is unknown. */
	bool is_cut;	/* Its outer frames are missing. */
};

/* The stacks of one actor and measure, in an episode and before it. A zeroed one is empty. */
struct op_descent {
	double seconds[OP_SIDES];
	double measured_rise; /* The rise of the amount in a second, as the metrics give it. */
	OP_VEC(struct op_descent_function) functions;
	OP_VEC(uint32_t) frames; /* Each is the number of a function. */
	OP_VEC(struct op_descent_stack) stacks;
	struct op_index function_index;
};

enum op_descent_end {
	OP_NOT_DESCENDED,
	OP_FUNCTION_FOUND,
	OP_NO_PROFILE,	    /* That resource's stacks were not recorded. */
	OP_TOO_FEW_SAMPLES, /* The stacks do not show the rise that was measured. */
	OP_SPREAD_OUT,	    /* No one function has most of it. */
	OP_UNNAMED_CODE,
};

/* Its strings are borrowed, and its owner frees `path.at`. */
struct op_whereabouts {
	enum op_descent_end end;
	const char *function;
	enum op_code_rank rank; /* That of the function. */
	double share;		/* The part of the rise that is in the function or its callees. */
	OP_VEC(const char *) path; /* From the outermost caller to the innermost callee. */
	size_t function_at;	   /* The function's position in the path. */
};

/* Appends a frame to the latest stack. */
void op_descent_add_frame(struct op_descent *descent, struct op_descent_function function);
void op_descent_deinit(struct op_descent *descent);
struct op_whereabouts op_descend(const struct op_descent *descent);
