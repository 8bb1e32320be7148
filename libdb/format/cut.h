/* This header includes nothing, so that the BPF unwinder can use it too. */
#pragma once

/* Why a stack lacks its outermost frames. The numbers are stored. */
enum op_cut {
	OP_WHOLE,
	OP_CUT_STACK_SIZE, /* The copy of the stack ended. */
	OP_CUT_DEPTH,	   /* The stack had more frames than were asked for. */
	OP_CUT_NO_RULE,	   /* Neither unwind information nor a frame pointer led further. */
	OP_CUT_OVERLOAD,   /* The recorder shortened the copy to keep up. */
	OP_CUT_NO_STACK,   /* The rest is on another stack, or the kernel could not copy it. */
	OP_CUT_AGED,	   /* The callers were dropped later, to make room. */
	OP_CUT_NOT_TAKEN,  /* No stack was copied for this wait. */
	OP_CUT_BUDGET,	   /* The daemon gave the callers up to stay within its budget. */
	OP_CUT_NO_ANSWER,  /* The helper that reads unwind rules did not answer in time. */
	OP_CUT_COUNT,
};
