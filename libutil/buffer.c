#include "libutil/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void op_put(struct op_buffer *out, const void *bytes, size_t size)
{
	if (!size)
		return;
	OP_RESERVE(*out, out->len + size);
	memcpy(out->at + out->len, bytes, size);
	out->len += size;
}

void op_put_uint(struct op_buffer *out, uint64_t value, size_t size)
{
	op_put(out, &value, size);
}

void op_put_sized(struct op_buffer *out, const void *bytes, size_t size)
{
	op_put_varint(out, size);
	op_put(out, bytes, size);
}

void op_put_cstring(struct op_buffer *out, const char *text)
{
	op_put(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

void op_put_arguments(struct op_buffer *out, const char *format, va_list args)
{
	OP_AUTO_FREE char *text = NULL;
	int length = vasprintf(&text, format, args);

	if (length < 0)
		op_out_of_memory();
	op_put(out, text, (size_t)length);
}

void op_put_format(struct op_buffer *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	op_put_arguments(out, format, args);
	va_end(args);
}

char *op_buffer_text(struct op_buffer *buffer)
{
	OP_RESERVE(*buffer, buffer->len + 1);
	buffer->at[buffer->len] = '\0';
	return (char *)buffer->at;
}
