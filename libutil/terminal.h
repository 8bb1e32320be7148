/* Makes text fit a terminal. Text is printable UTF-8, and its width is counted in columns. */
#pragma once

#include "libutil/buffer.h"

#include <stdio.h>

#define OP_CUT_MARK "\xe2\x80\xa6" /* An ellipsis. */

/* Returns the number of columns, or 0 if `out` is no terminal. */
size_t op_terminal_width(FILE *out);
/* A wide character takes two columns, and a combining mark or a colour's escape sequence none. */
size_t op_display_width(const char *text, size_t size);
/* Cuts the text that starts at `start` to so many columns, the last of which is then OP_CUT_MARK.
 */
void op_cut_to_width(struct op_buffer *text, size_t start, size_t width);
/*
 * Writes the text and a newline. On a terminal a long line is broken between words, and each
 * further line starts with `indent` spaces.
 */
void op_put_wrapped(FILE *out, const char *text, size_t indent);
