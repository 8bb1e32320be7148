/* From the name in a symbol table to the name in the source: C++, Rust and D. */
#pragma once

#include "libutil/base.h"

enum op_demangle { OP_DEMANGLE_NORMAL, OP_DEMANGLE_NONE, OP_DEMANGLE_SMART };

/*
 * The caller frees it. A symbol version is dropped. A name stays as it is if it is longer than
 * 32 KB, or would grow past 1 MB. OP_DEMANGLE_SMART leaves out the standard library's defaults.
 */
char *op_demangle(const char *name, enum op_demangle how);
