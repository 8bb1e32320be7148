/*
 * A cursor reads borrowed bytes with bounds checks, and all bytes that come from outside are read
 * through one. Failure sticks: a read past the end returns zero and sets `overrun`, so a decoder
 * reads like its format and checks once. Numbers are little-endian, as are both supported
 * architectures.
 */
#pragma once

#include "libutil/base.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

struct op_cursor {
	const uint8_t *at;
	size_t left; /* How many bytes remain, from `at` on. */
	bool overrun;
};

static inline struct op_cursor op_cursor_over(const void *bytes, size_t size)
{
	return (struct op_cursor){ bytes, size, false };
}

/* Takes the next `size` bytes and returns their address, or NULL if too few remain. */
static inline const uint8_t *op_take(struct op_cursor *in, uint64_t size)
{
	const uint8_t *bytes = in->at;

	if (__builtin_expect(in->left < size, 0)) {
		in->overrun = true;
		in->left = 0;
		return NULL;
	}
	/* Otherwise gcc 16 follows a NULL cursor with bytes left, and warns of the read. */
	if (size && !bytes)
		__builtin_unreachable();
	if (size)
		in->at += size;
	in->left -= size;
	return bytes;
}

/* Takes an unsigned number of 1 to 8 bytes. */
static inline uint64_t op_take_uint(struct op_cursor *in, size_t size)
{
	const uint8_t *bytes = op_take(in, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

#define op_take_u8(in) ((uint8_t)op_take_uint(in, 1))
#define op_take_u16(in) ((uint16_t)op_take_uint(in, 2))
#define op_take_u32(in) ((uint32_t)op_take_uint(in, 4))
#define op_take_u64(in) op_take_uint(in, 8)

/* Copies the next `size` bytes to `out`, or zeroes `out` if too few remain. */
static inline void op_take_into(struct op_cursor *in, void *out, size_t size)
{
	const uint8_t *bytes = op_take(in, size);

	if (bytes)
		memcpy(out, bytes, size);
	else
		memset(out, 0, size);
}

/* Takes the next `size` bytes as a cursor of their own, which inherits an overrun. */
static inline struct op_cursor op_take_part(struct op_cursor *in, uint64_t size)
{
	const uint8_t *bytes = op_take(in, size);

	return (struct op_cursor){ bytes, in->overrun ? 0 : size, in->overrun };
}

/* Returns a cursor over what follows the first `offset` bytes of `whole`. */
static inline struct op_cursor op_cursor_from(struct op_cursor whole, uint64_t offset)
{
	op_take(&whole, offset);
	return whole;
}

/* Takes a varint: a number in unsigned LEB128. */
static inline uint64_t op_take_varint(struct op_cursor *in)
{
	uint64_t value = 0;

	if (__builtin_expect(in->left && *in->at < 0x80, 1)) {
		in->left--;
		return *in->at++;
	}
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = op_take_u8(in);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	op_take(in, UINT64_MAX);
	return 0;
}

/* Takes a zigzag varint. A negative difference wraps, so adding it to its base gives the value. */
static inline uint64_t op_take_delta(struct op_cursor *in)
{
	uint64_t value = op_take_varint(in);

	return (value >> 1) ^ -(value & 1);
}

/* Takes a length, as a varint, and returns a cursor over that many bytes. */
static inline struct op_cursor op_take_sized(struct op_cursor *in)
{
	return op_take_part(in, op_take_varint(in));
}

/* Takes a NUL-terminated string, which is borrowed. Returns "" after an overrun. */
static inline const char *op_take_cstring(struct op_cursor *in)
{
	const uint8_t *end = in->left ? memchr(in->at, 0, in->left) : NULL;
	const uint8_t *text = op_take(in, end ? (uint64_t)(end - in->at) + 1 : UINT64_MAX);

	return text ? (const char *)text : "";
}
