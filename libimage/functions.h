/* From a function's name to the places where probes can time it. */
#pragma once

#include "libimage/image.h"

struct op_function_sites {
	OP_VEC(uint64_t) entries; /* file offsets; a name may belong to several functions */
	/*
	 * The kernel times a call by replacing its return address, which would derail an exception
	 * or Go's runtime. Where those may pass, this lists the instructions by which it leaves
	 * instead.
	 */
	OP_VEC(uint64_t) exits;
	bool may_replace_return;
};

void op_function_sites_deinit(struct op_function_sites *sites);
/* The name is as in the file, or demangled, with or without its parameters. */
struct op_error *op_find_function(const char *path, const char *name,
				  struct op_function_sites *sites);
