/*
 * The programs behind the events memory, io, sync and wait. Each "hook" runs at a tracepoint, where
 * it adds up an amount: bytes or nanoseconds. Now and then it takes a sample (pace.h), and hands
 * that to the unwinder by a tail call. The loader leaves out the hooks that are not wanted.
 */
#include "bpf/resources/follow.h"
#include "bpf/resources/sweep.h"
