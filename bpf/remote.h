/*
 * Looks at a waiting thread from outside, with the BPF unwinder's code run in user space
 * (programs/hosted.h). It reads only pages that are present, so it causes no I/O. It still takes
 * the lock on the process's mappings, and so may have to wait. Only the thread that sweeps may use
 * it.
 */
#pragma once

#include "bpf/watcher.h"

struct op_remote;

/* Both arguments are borrowed. */
struct op_remote *op_remote_new(struct op_watcher *watcher, struct op_unwinder *unwinder);
void op_remote_free(struct op_remote *remote);
/* Returns the reason for a sleep of OP_POLLING. */
unsigned op_remote_reason(struct op_remote *remote, const struct op_swept *swept);
/*
 * Returns the thread's attachment (programs/walked.h), which is borrowed until the next call. It is
 * empty if the thread has run since the sweep.
 */
struct op_cursor op_remote_walk(struct op_remote *remote, const struct op_swept *swept);
