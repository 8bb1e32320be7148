/* Demangles the symbols of C++, Rust and D into the names that their source code uses. */
#pragma once

#include "libutil/base.h"

/* OP_DEMANGLE_SMART also drops "std::" and the standard library's default template arguments. */
enum op_demangle { OP_DEMANGLE_NORMAL, OP_DEMANGLE_NONE, OP_DEMANGLE_SMART };

/*
 * Returns the demangled name, without any symbol version such as "@GLIBC_2.34". The caller frees
 * it. A name stays mangled if it is longer than 32 KB, or would grow past 1 MB.
 */
char *op_demangle(const char *name, enum op_demangle how);
