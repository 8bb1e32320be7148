#include "libmetrics/machine/mounts.h"

/* The kernel writes a space, for one, as a backslash and three octal digits. */
static void unescape(char *text)
{
	char *out = text;

	for (const char *at = text; *at; at++, out++) {
		*out = *at;
		if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
			*out = (char)((at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7));
			at += 3;
		}
	}
	*out = '\0';
}

bool op_parse_mount(char *line, struct op_mount_line *mount)
{
	char *fields[5], *tail = strstr(line, " - ");

	for (size_t i = 0; i < OP_LEN(fields); i++)
		fields[i] = strsep(&line, " ");
	if (!line || !tail)
		return false;
	tail += strlen(" - ");
	*mount = (struct op_mount_line){ strtoull(fields[0], NULL, 10),
					 strtoull(fields[1], NULL, 10), fields[2],
					 .root = fields[3], .point = fields[4] };
	mount->type = strsep(&tail, " ");
	mount->source = strsep(&tail, " ");
	unescape(mount->root);
	unescape(mount->point);
	return mount->source;
}
