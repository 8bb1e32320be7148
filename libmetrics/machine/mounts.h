/* Reads the lines of /proc/PID/mountinfo. */
#pragma once

#include "libutil/base.h"

/* The fields that matter. The strings point into the line. */
struct op_mount_line {
	uint64_t id, parent;
	const char *device, *type, *source;
	char *root, *point; /* The part of the file system that is mounted, and where. */
};

/* It changes the line, and returns false if that is not well formed. */
bool op_parse_mount(char *line, struct op_mount_line *mount);
