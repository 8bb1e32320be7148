/* From a function's name to the places where probes can time it. */
#pragma once

#include "libimage/image.h"

struct op_function_sites {
	OP_VEC(uint64_t) entries; /* file offsets; a name may belong to several functions */
	/*
	 * The instructions by which it leaves. The kernel can also time a call by replacing its
	 * return address, but that ends any process on the machine whose exception passes through.
	 */
	OP_VEC(uint64_t) exits;
	OP_VEC(uint64_t) jumps; /* by which it may leave: a later exit shows that it did not */
	bool leaves_early;	/* by a jump to code that has no probes */
};

void op_function_sites_deinit(struct op_function_sites *sites);
/* The name is as in the file, or demangled, with or without its parameters. */
struct op_error *op_find_function(const char *path, const char *name,
				  struct op_function_sites *sites);
