/*
 * A helper is a program that parses untrusted files for a recorder, which may be running as root.
 * It is installed beside the recorder, gets its input as descriptors, and keeps no privilege.
 */
#pragma once

#include "libutil/error.h"

#include <sys/types.h>

/*
 * Starts the helper at `path`, with `input` and `output` as its standard input and output. A
 * negative `output` stands for /dev/null. The helper gets an empty environment and its own process
 * group, so the terminal's signals do not reach it. The caller must wait for `*pid`.
 */
struct op_error *op_helper_start(const char *path, int input, int output, pid_t *pid);

/*
 * A helper calls this before it reads anything. It becomes user 65534 if it was root, loses every
 * capability and any raised priority, and can no longer start a process or write to a file.
 * Returns false if a step failed.
 */
bool op_helper_confine(void);
