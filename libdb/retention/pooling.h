/*
 * Internal to libdb: chooses the processes that are pooled (libdb/format/process.h) when a segment
 * is folded. Each process has rows of its own, so folding alone would not make the history of a
 * server with hundreds of workers small.
 */
#pragma once

#include "libdb/format/model.h"

/* A process is light if it has less than this share of a segment's CPU time, I/O and memory. */
#define OP_LIGHT_SHARE 0.02

/*
 * Returns a flag for each of the segment's processes, which is set if the process is light and
 * would not be alone in its pool. The caller frees the array.
 */
bool *op_choose_pooled(const struct op_segment *segment);
