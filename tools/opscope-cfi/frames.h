/*
 * Makes the unwind rules (bpf/programs/rule.h) of one ELF file. They come from Go's function table,
 * from the call frame information (CFI) that libdw reads, or else from the instructions.
 */
#pragma once

#include "librecord/unwind/rule.h"

struct frames;

/* Opens the file's CFI. The result is never NULL, and the caller may close `fd` afterwards. */
struct frames *frames_open(int fd);
void frames_close(void *frames);
/*
 * Appends the encoded rules for one span, which is the OP_RULE_SPAN bytes of code that start at
 * this file offset.
 */
void frames_answer(struct frames *frames, uint64_t span_offset, struct op_buffer *answer);
