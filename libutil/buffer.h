/*
 * A growable array of bytes, for building text and binary data. Each op_put_* function appends what
 * the op_take_* function of the same name in cursor.h reads. A zeroed buffer is empty, and its
 * owner frees `at`.
 */
#pragma once

#include "libutil/cursor.h"

#include <stdarg.h>

struct op_buffer {
	uint8_t *at;
	size_t len, cap;
};

void op_put(struct op_buffer *out, const void *bytes, size_t size);
/* Appends the low `size` bytes of a number, from 1 to 8, in little-endian order. */
void op_put_uint(struct op_buffer *out, uint64_t value, size_t size);
/* Appends `size` as a varint, and then the bytes. */
void op_put_sized(struct op_buffer *out, const void *bytes, size_t size);
/* Appends a string with its NUL. NULL is written as the empty string. */
void op_put_cstring(struct op_buffer *out, const char *text);
/* These two append text as printf and vprintf format it, without a NUL. */
void op_put_format(struct op_buffer *out, const char *format, ...) OP_PRINTF(2);
void op_put_arguments(struct op_buffer *out, const char *format, va_list args);
/* Returns `at` as a string, after putting a NUL behind the contents. A change invalidates it. */
char *op_buffer_text(struct op_buffer *buffer);

/* Appends a number in unsigned LEB128. */
static inline void op_put_varint(struct op_buffer *out, uint64_t value)
{
	OP_RESERVE(*out, out->len + 10);
	uint8_t *at = out->at + out->len;

	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	out->len = (size_t)(at - out->at);
}

/* Appends a difference, which may have wrapped below zero, as a zigzag varint. */
static inline void op_put_delta(struct op_buffer *out, uint64_t difference)
{
	op_put_varint(out, (difference << 1) ^ -(difference >> 63));
}

/* Returns a cursor over the contents, which is valid until the buffer next changes. */
static inline struct op_cursor op_buffer_cursor(const struct op_buffer *buffer)
{
	return op_cursor_over(buffer->at, buffer->len);
}
