/*
 * Internal to libimage: undoes the encodings of compilers whose symbols are not mangled in the way
 * of C++, Rust or D.
 */
#pragma once

#include "libutil/base.h"

/*
 * The symbols of these languages look like ordinary C names, so they are decoded only in an image
 * that uses the language's run-time library.
 */
enum { OP_USES_ADA = 1, OP_USES_HASKELL = 2 };

/* Returns the OP_USES_* flag that a symbol of this name proves, or 0. */
unsigned op_language_shown_by(const char *name);
/* Returns the name as its author wrote it, which the caller frees, or NULL if it is not encoded. */
char *op_respell(const char *name, unsigned languages);
/* Tells whether `op_respell` may need `languages` for this name. */
bool op_spelling_depends_on_language(const char *name);
