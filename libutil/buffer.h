/* A growing run of bytes: the writing side of cursor.h. Zeroed is empty; free `at`. */
#pragma once

#include "libutil/cursor.h"

#include <stdarg.h>

struct op_buffer {
	uint8_t *at;
	size_t len, cap;
};

void op_put(struct op_buffer *out, const void *bytes, size_t size);
void op_put_uint(struct op_buffer *out, uint64_t value, size_t size);
void op_put_sized(struct op_buffer *out, const void *bytes, size_t size);
void op_put_cstring(struct op_buffer *out, const char *text); /* With its NUL; NULL is "". */
void op_put_format(struct op_buffer *out, const char *format, ...) OP_PRINTF(2);
void op_put_arguments(struct op_buffer *out, const char *format, va_list args);
/* The contents as a string, valid until the buffer next changes. */
char *op_buffer_text(struct op_buffer *buffer);

static inline void op_put_varint(struct op_buffer *out, uint64_t value)
{
	OP_RESERVE(*out, out->len + 10);
	uint8_t *at = out->at + out->len;

	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	out->len = (size_t)(at - out->at);
}

static inline void op_put_delta(struct op_buffer *out, uint64_t difference)
{
	op_put_varint(out, (difference << 1) ^ -(difference >> 63));
}

static inline struct op_cursor op_buffer_cursor(const struct op_buffer *buffer)
{
	return op_cursor_over(buffer->at, buffer->len);
}
