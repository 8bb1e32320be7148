#include "libutil/map_text.h"

#include "libutil/text.h"

#include <ctype.h>

#define STDIO_BUFFER 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool take_hex(char **at, uint64_t *value)
{
	*at += strspn(*at, " \t");
	if (!isxdigit((unsigned char)**at))
		return false;
	*value = strtoull(*at, at, 16);
	return **at == ' ' || **at == '\t';
}

bool op_next_map_line(struct op_buffer *map, size_t *offset, struct op_map_line *line)
{
	char *text = op_buffer_text(map);

	if (!*offset && op_starts_with(text, BYTE_ORDER_MARK))
		*offset = strlen(BYTE_ORDER_MARK);
	if (*offset >= map->len)
		return false;
	char *at = text + *offset, *end = memchr(at, '\n', map->len - *offset);

	/* A last line that ends where a buffer would has probably not been written whole. */
	if (!end && map->len % STDIO_BUFFER == 0)
		return false;
	*line = (struct op_map_line){ .end_offset = end ? (size_t)(end - text) : map->len };
	*offset = line->end_offset + 1;
	text[line->end_offset] = '\0';
	line->text = at = op_trim(at);
	if (take_hex(&at, &line->start) && take_hex(&at, &line->size))
		line->name = op_trim(at);
	return true;
}
