/*
 * A runtime builds its locks and its queues of work from the same condition variables and
 * semaphores, so the kernel cannot tell the two apart. The script frames can.
 */
#pragma once

#include "libdb/format/reason.h"
#include "librecord/runtime/weave.h"

/* Returns why a thread with this stack sleeps on a condition variable or a semaphore. */
enum op_reason op_reason_for_parking(const struct op_woven *stack);
