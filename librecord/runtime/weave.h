/*
 * Weaves a sample's script frames into its native stack, in their true order: each group of script
 * frames (bpf/programs/script.h) goes just inside its host. It also marks the runtime's own
 * dispatch frames, which reports hide by default (libdb/format/frame.h).
 */
#pragma once

#include "librecord/runtime/functions.h"
#include "librecord/unwind/callers.h"

struct op_woven_frame {
	enum op_frame_type type;
	union {
		struct op_object *object;
		struct op_script_function *function;
	};
	uint64_t offset; /* A script's frame has its line here. */
};

/* A stack in the order in which it is stored. The first frame is the leaf. */
struct op_woven {
	struct op_woven_frame *at;
	size_t len, cap;
	enum op_cut cut;
	enum op_runtime_number runtime;
};

struct op_weaving {
	const struct op_build *build;
	struct op_frame leaf;
	struct op_callers callers;
	const struct op_script_stack *script;
	size_t depth;	    /* The most frames that may be shown; 0 in a flat profile. */
	bool has_jit_names; /* The process names its generated code, in a perf map or a jitdump. */
};

/* Replaces the contents of `out`, which then borrows the objects and the functions. */
void op_weave(const struct op_weaving *weaving, struct op_woven *out);
