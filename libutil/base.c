#include "libutil/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

_Thread_local void (*op_on_out_of_memory)(void);

void op_out_of_memory(void)
{
	if (op_on_out_of_memory)
		op_on_out_of_memory();
	abort();
}

static void *checked(void *memory)
{
	if (!memory)
		op_out_of_memory();
	return memory;
}

void op_free_at(void *pointer_to_pointer)
{
	void *pointer;

	memcpy(&pointer, pointer_to_pointer, sizeof pointer);
	free(pointer);
}

void op_close_at(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(op_take_fd(fd));
	errno = saved;
}

int op_take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

void *op_alloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

void *op_resize(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size));
}

void *op_memdup(const void *bytes, size_t size)
{
	char *copy = checked(malloc(size + 1));

	if (size)
		memcpy(copy, bytes, size);
	copy[size] = '\0';
	return copy;
}

char *op_strdup(const char *text)
{
	return text ? op_memdup(text, strlen(text)) : NULL;
}

char *op_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		op_out_of_memory();
	va_end(args);
	return text;
}

void *op_grow(void *items, size_t *cap, size_t wanted, size_t size)
{
	wanted = OP_MAX(wanted, *cap + *cap / 2 + 8);
	items = op_resize(items, wanted, size);
	*cap = wanted;
	return items;
}
