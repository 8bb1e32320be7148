/* Finds the instructions at which uprobes must be set to time a function that the user names. */
#pragma once

#include "libimage/image.h"

/* All sites are file offsets. A zeroed structure is empty. */
struct op_function_sites {
	OP_VEC(uint64_t) entries; /* There are several if several functions have the name. */
	/*
	 * The instructions by which the function leaves. A uretprobe would need no such list, but
	 * it replaces the return address, which kills any process on the machine that throws an
	 * exception through the function.
	 */
	OP_VEC(uint64_t) exits;
	/* Jumps by which it may leave. A later exit shows that it did not. */
	OP_VEC(uint64_t) jumps;
	bool leaves_early; /* It may leave by a tail call to code that has no probes. */
};

void op_function_sites_deinit(struct op_function_sites *sites);
/*
 * Fills a zeroed `sites` for the function `name` in the file at `path`. The name may be mangled, or
 * demangled with or without its parameters.
 */
struct op_error *op_find_function(const char *path, const char *name,
				  struct op_function_sites *sites);
