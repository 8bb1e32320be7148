/* Reads one ELF file's call frame information with libdw, and reduces it to rules. */
#pragma once

#include "librecord/unwind/rule.h"

struct frames;

struct frames *frames_open(int fd); /* Never NULL. The descriptor may be closed afterwards. */
void frames_close(void *frames);
/* Appends the answer for the span at this file offset. */
void frames_answer(struct frames *frames, uint64_t span_offset, struct op_buffer *answer);
