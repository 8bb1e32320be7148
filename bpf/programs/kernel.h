/*
 * The maps and helpers that every BPF program has. A program declares only the fields of kernel
 * structures that it reads, and marks them RELOCATED, so that libbpf finds their offsets in the
 * running kernel (CO-RE).
 */
#pragma once

#include "shared.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))
#define UNROLLED _Pragma("unroll")

/* bpf_core_enum_value_exists uses these to ask whether the running kernel has a helper. */
enum bpf_func_id___wanted {
	BPF_FUNC_task_pt_regs___wanted,
	BPF_FUNC_get_current_task_btf___wanted
};

/* The kernel lets a program read kernel memory only if its licence is compatible with the GPL. */
char licence[] SEC("license") = "GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_bpf_settings);
} settings SEC(".maps");

/* Holds each CPU's bpf-output event, to whose ring the program writes its records. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

/* Folds a word into a hash. */
static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* Returns the value of an array map that has one entry, or NULL. */
static __always_inline void *only_entry(void *map)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(map, &zero);
}
