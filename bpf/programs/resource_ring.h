/* The ring to which the records of resources go (resource_record.h). */
#pragma once

#include "bpf/programs/resource_record.h"
#include "kernel.h"

/* The loader gives it its size, or puts another program's map in its place. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} resource_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_resource_state);
} resource_state SEC(".maps");

/* Returns whether there was room. The reader is woken only if that is running out. */
static __always_inline bool put_in_ring(struct op_resource_head *head, __u64 size)
{
	__u64 used = bpf_ringbuf_query(&resource_ring, BPF_RB_AVAIL_DATA);

	/* The last quarter is kept for records without stacks, such as those of freed pages. */
	return (size == sizeof *head || used + size < OP_RESOURCE_RING_BYTES / 4 * 3) &&
	       !bpf_ringbuf_output(&resource_ring, head, size,
				   used + size > OP_RESOURCE_RING_BYTES / 16 ||
						   head->news == OP_NEWS_OOM_KILL
					   ? BPF_RB_FORCE_WAKEUP
					   : BPF_RB_NO_WAKEUP);
}

/* Sends a record that has no stack, or else counts its weight as lost. */
static __always_inline void send_head(struct op_resource_head *head)
{
	struct op_resource_state *state = only_entry(&resource_state);
	__u64 resource = head->resource;

	barrier_var(resource);
	if (put_in_ring(head, sizeof *head) || !state)
		return;
	__sync_fetch_and_add(&state->lost[resource % OP_RESOURCES],
			     head->weight + head->second_weight);
	__sync_fetch_and_add(&state->lost[OP_SYNCS], head->sync_weight);
}
