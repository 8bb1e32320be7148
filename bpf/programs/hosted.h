/*
 * The unwinder and the readers of runtimes are also compiled as ordinary C, with OP_HOSTED, to walk
 * the stack of a thread that is asleep (bpf/remote.h). No program in the kernel runs on that
 * thread, so none can read its memory. This file stands in for the kernel's helpers and maps.
 *
 * A division by zero gives 0 in BPF, but traps here. So test any divisor that a process supplies.
 */
#pragma once

#include "bpf/programs/host.h"
#include "libutil/clock.h"

#include <linux/types.h>

#define __noinline                                                                                 \
	static __attribute__((                                                                     \
		unused)) /* NOLINT(bugprone-reserved-identifier): it is libbpf's name. */
#define UNROLLED
#define barrier_var(variable) (void)(variable)

#ifdef __aarch64__
#define OP_FOR_ARM64
#endif

/* These stand for the maps, during a walk. */
static _Thread_local const struct op_host *host;
#define of_this_cpu(map) (map)
#define only_entry(map) (map)
#define workspaces (*(struct workspace *)host->workspace)
#define rules (*host->rule_table)
#define scripts (*host->script_table)

#define bpf_ktime_get_ns op_now_ns

static inline long bpf_probe_read_kernel(void *to, size_t size, const void *from)
{
	memcpy(to, from, size);
	return 0;
}

static inline long bpf_probe_read_user(void *to, size_t size, const void *address)
{
	if (host->read(host->context, to, size, (uintptr_t)address))
		return 0;
	memset(to, 0, size);
	return -1;
}

static inline long bpf_probe_read_user_str(void *to, size_t size, const void *address)
{
	char *text = to;

	for (size_t i = 0; i < size; i++) {
		if (bpf_probe_read_user(text + i, 1, (const char *)address + i))
			return -1;
		if (!text[i] || i + 1 == size) {
			text[i] = '\0';
			return (long)i + 1;
		}
	}
	return 0;
}

static inline long bpf_loop(__u32 rounds, long (*step)(__u32, void *), void *context, int flags)
{
	__u32 round = 0;

	(void)flags;
	while (round < rounds && !step(round++, context))
		;
	return round;
}
