/* Each CPU's state during a sample, which the unwinder shares with the readers of runtimes. */
#pragma once

#ifdef OP_HOSTED
#include "bpf/programs/hosted.h"
#else
#include "bpf/programs/thread.h"
#endif

#include "bpf/programs/masked.h"
#include "bpf/programs/script.h"
#include "bpf/programs/script_table.h"
#include "bpf/programs/walk.h"
#include "bpf/programs/walked.h"

#define CHUNK 4096 /* The stack is read in aligned pieces of this size. */
#define PAGE 4096
#define CACHED_MAPPINGS 8
#define OUT_BYTES 65536
#define RECENT_BITS 10
#define DEFINED_BYTES 32768 /* The power of two above OP_MOST_DEFINED. */
#define MET_FUNCTIONS 128

#ifdef OP_FOR_ARM64
#define ARCH (&op_arm64)
#else
#define ARCH (&op_x86_64)
#endif

/* A function that a sample has already met, at this address. */
struct met_function {
	__u64 address, key, sample;
};

struct script_space {
	/*
	 * Its `serial` is 0 unless the process runs an interpreter. It is a copy, so it holds
	 * still.
	 */
	struct op_interpreter interpreter;
	__u64 bias;
	__u64 sample;	   /* It counts the samples. */
	__u64 deadline_ns; /* The readers stop at this time. */
	__u32 most_frames;
	__u32 host;		       /* `op_host_bits` for the frame at which the walk stands. */
	__u32 defined, definition_end; /* An open definition lies between these two offsets. */
	__u32 absences;
	bool is_unreadable;		 /* A part of the open definition could not be read. */
	__u64 hash;			 /* That of the open definition. */
	__u64 lines_address, lines_size; /* The part of its table of lines that is not hashed. */
	/* Each reader keeps its struct state here. The first word is cleared for every sample. */
	__u64 state[512];
	struct met_function met[MET_FUNCTIONS];
	struct op_script_head head;
	struct op_script_frame frames[OP_MOST_SCRIPT_FRAMES];
	char definitions[DEFINED_BYTES + OP_MOST_LINE_TABLE + 8];
};

/* An entry of each CPU's direct-mapped cache of short rules, which is faster than the table. */
struct recent {
	__u64 key;
	struct op_fast_rule fast;
};

struct workspace {
	struct op_walk walk; /* It comes first, so that a walk leads to its workspace. */
	struct op_thread thread;
	__u64 chunk_address, began_ns, most_ns;
	__u64 salt; /* It changes with the table's generation, which makes `recent` stale. */
	__u64 mappings_version; /* The result of `version_of_mappings` for `mappings`. */
	__u32 rule;		/* The position of the current frame's rule. */
	__u32 count;		/* The frames so far, of which the middle ones may not be kept. */
	__u32 depth;		/* How many of the innermost frames are kept. */
	__u32 next_check;	/* The count at which the clock is read next. */
	__u32 mapping_count, mapping;
	bool is_over, has_miss, is_32_bit;
	bool is_thinned;      /* The stack is left out, for the sake of the budget. */
	bool is_at_generated; /* The next step is for the runtime's reader to try. */
	__u64 size;	      /* How much of `out` is filled. */
	struct op_kernel_mapping mappings[CACHED_MAPPINGS];
#ifndef OP_HOSTED
	struct tree_node node;
#endif
	__u64 chunk[CHUNK / 8];
	__u64 roots[OP_ROOT_FRAMES];
	struct recent recent[1 << RECENT_BITS];
	/*
	 * A sample of a resource takes the workspace by this lock, because it may be interrupted.
	 */
	__u64 is_taken;
	struct op_resource_sample sample; /* It is sent together with `out`, which must follow. */
	char out[OUT_BYTES + PAGE];
	struct script_space script;
};

#ifndef OP_HOSTED
/* The loader gives it an entry for each CPU. A per-CPU map could not be this large. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct workspace);
} workspaces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_script_table);
} scripts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_rule_table);
} rules SEC(".maps");

static __always_inline void *of_this_cpu(void *map)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(map, &cpu);
}
#endif

static __always_inline struct op_kernel_mapping *current_mapping(struct workspace *space)
{
	return &space->mappings[masked(space->mapping, CACHED_MAPPINGS)];
}

static __always_inline bool look_up_mapping(struct workspace *space, __u64 page_size, __u64 address,
					    struct op_kernel_mapping *found)
{
#ifdef OP_HOSTED
	(void)space, (void)page_size;
	return host->find_mapping(host->context, address, found);
#else
	return find_mapping((void *)space->thread.mm, address, page_size, &space->node, found);
#endif
}
