/*
 * What the store holds. Samples are rows of (window, context, stack, samples, weight), and a stack
 * is a leaf (image, offset) with a chain of callers. Rows refer by number to tables that belong
 * to one segment. Strings are borrowed, and are never NULL in what a reader hands out.
 */
#pragma once

#include "libdb/format/event.h"
#include "libdb/format/machine.h"
#include "libelfid/elfid.h"
#include "libutil/clock.h"

#define OP_MOST_DEPTH 4096   /* The most frames that a stack can have. */
#define OP_USUAL_DEPTH 1024  /* The limit when the user gives none. */
#define OP_MERGED UINT32_MAX /* a CPU, process or thread that was not recorded apart */

enum op_separate {
	OP_SEPARATE_LIB = 1,
	OP_SEPARATE_KERNEL = 2,
	OP_SEPARATE_THREAD = 4,
	OP_SEPARATE_CPU = 8,
	OP_SEPARATE_CPU_FORCED = 16, /* an event asked for OP_SEPARATE_CPU, and the user did not */
	OP_SEPARATE_DATA = 32,	     /* by data address: see OP_IMAGE_ACCESS */
	OP_SEPARATE_WAITS = 64,	     /* by why a thread was off its CPU: see OP_IMAGE_WAIT */
};

/* How coarse a segment has been made, to fit the limit on size. The numbers are stored. */
enum op_grain {
	OP_GRAIN_RECORDED,
	OP_GRAIN_MERGED, /* longer windows */
	OP_GRAIN_LEAVES, /* and no callers */
	OP_GRAIN_HOURS,	 /* and still longer windows */
	OP_GRAIN_COUNT,
};

static inline uint64_t op_grain_window_ns(uint32_t grain)
{
	return grain < OP_GRAIN_HOURS ? 5 * OP_MINUTE : OP_HOUR;
}

/* What holds for a whole segment. */
struct op_header {
	uint8_t session_uuid[16];
	uint64_t first_sequence;
	struct op_machine machine;
	uint32_t separate;    /* enum op_separate */
	uint32_t stack_depth; /* 0 for a flat profile */
	uint32_t stack_size;  /* 0 unless user stacks were unwound from copies */
	uint32_t grain;	      /* enum op_grain */
	bool predates_limits; /* it was stored with no grain, so its segment gets no outline */
	uint32_t event_count;
	struct op_event_info events[OP_MOST_EVENTS];
};

/* The kind also says what an offset into the image means. The numbers are stored. */
enum op_image_kind {
	OP_IMAGE_DAMAGED,   /* its entry was lost */
	OP_IMAGE_UNNAMED,   /* nothing can be known of its code; `problem` says why */
	OP_IMAGE_ELF,	    /* a file offset */
	OP_IMAGE_KERNEL,    /* from _text; the kept file is a symbol list */
	OP_IMAGE_MODULE,    /* a module or BPF program: from its start; likewise */
	OP_IMAGE_JIT,	    /* see OP_JIT_OFFSET; the kept file is a log of the JIT's map */
	OP_IMAGE_TRUNCATED, /* the root of a stack that was cut: an enum op_cut */
	/*
	 * A row's first node, where its samples have a data address: see OP_ACCESS. The node after
	 * it is the data's place, and the callers come after that. In an ELF image, that place is
	 * as far from the code as the data was, so it may lie beyond the end of the file.
	 */
	OP_IMAGE_ACCESS,
	OP_IMAGE_WAIT, /* the leaf of every off-CPU stack: an enum op_wait */
};

enum op_wait { OP_WAIT_ASLEEP, OP_WAIT_FOR_CPU };
#define OP_WAIT_PATH "[off-cpu]"

/* Where data was found. The numbers are stored. */
enum op_source_level {
	OP_FROM_UNKNOWN,
	OP_FROM_L1,
	OP_FROM_FILL_BUFFER,
	OP_FROM_L2,
	OP_FROM_L3,
	OP_FROM_L4,
	OP_FROM_CACHE,
	OP_FROM_REMOTE_CACHE,
	OP_FROM_RAM,
	OP_FROM_REMOTE_RAM,
	OP_FROM_FAR_MEMORY,
	OP_FROM_IO,
	OP_FROM_COUNT,
};

/* The parts of an access's offset. */
#define OP_ACCESS(level, is_miss, is_anonymous, latency)                                           \
	((uint64_t)(latency) << 6 | (is_anonymous) << 5 | (is_miss) << 4 | (level))
#define OP_ACCESS_LEVEL(offset) ((offset)&15)
#define OP_ACCESS_SOURCE(offset) ((offset)&31) /* the level, and whether it was missed there */
#define OP_ACCESS_IS_ANONYMOUS(offset) ((offset) >> 5 & 1)
#define OP_ACCESS_LATENCY(offset) ((offset) >> 6) /* in cycles; 0 if unknown */
#define OP_MOST_LATENCY ((1U << 26) - 1)
#define OP_ANONYMOUS_PATH "[anon]"

#define OP_UNMAPPED_PATH "[unknown]" /* the image of an address that nothing was mapped at */

#define OP_TRUNCATED_PATH "[truncated]"

enum op_cut {
	OP_CUT_STACK_SIZE = 1, /* the copy of the stack ended */
	OP_CUT_DEPTH,
	OP_CUT_NO_RULE,	  /* neither unwind information nor a frame pointer led on */
	OP_CUT_OVERLOAD,  /* the copy was shortened to keep up */
	OP_CUT_NO_STACK,  /* the rest is on another stack, or the kernel could not copy it */
	OP_CUT_AGED,	  /* the callers were dropped later, to make room */
	OP_CUT_NOT_TAKEN, /* a wait with no copy of its stack */
	OP_CUT_COUNT,
};

/* JIT code is reused, so its offset holds a time too: ticks after the image's `base_ns`. */
#define OP_JIT_TICK_NS ((uint64_t)4000000)
#define OP_JIT_ADDRESS_BITS 48
#define OP_JIT_OFFSET(address, tick) ((address) | (uint64_t)(tick) << OP_JIT_ADDRESS_BITS)

/* A JIT log is a run of pieces: u8 flags, u64 earliest_ns, u64 latest_ns, u32 size, the bytes. */
enum op_jit_piece {
	OP_JIT_DUMP = 1,    /* of a jitdump; otherwise of a perf map */
	OP_JIT_RESTART = 2, /* the file starts anew with these bytes */
	OP_JIT_UNTIMED = 4, /* the jitdump's own times are not on the samples' clock */
};

struct op_image_info {
	uint32_t kind; /* enum op_image_kind */
	const char *path;
	const char *kept;	/* its file in images/, or "" */
	const char *problem;	/* why there is none, or "" */
	const char *debug_path; /* the vmlinux that the user gave, or "" */
	struct op_build_id build_id;
	uint8_t identity[OP_HASH_SIZE]; /* zeros if unknown */
	uint32_t owner_uid;
	uint64_t modified_wall_ns; /* of the original file; 0 if unknown */
	uint64_t base_ns;
};

struct op_context {
	uint32_t event, application; /* the application is an image */
	uint32_t cgroup;
	uint32_t cpu, tgid, tid; /* or OP_MERGED */
};

/* A caller, by the address of its call instruction's last byte. Numbered from 1; 0 is none. */
struct op_node {
	uint64_t offset;
	uint32_t image, parent;
};

struct op_tables {
	OP_VEC(struct op_image_info) images;
	OP_VEC(const char *) cgroups;
	OP_VEC(struct op_context) contexts;
	OP_VEC(struct op_node) nodes;
};

void op_tables_deinit(struct op_tables *tables);

struct op_row {
	uint64_t offset;
	uint32_t caller; /* a node */
	uint32_t group;	 /* for the use of whoever holds the row; not stored */
	uint64_t samples, weight;
};

/* Rows that share a window, a context and their leaf's image, in order of offset and caller. */
struct op_group {
	uint32_t window; /* its first sequence number, less the segment's */
	uint32_t context, image;
	size_t row_count;
	const struct op_row *rows;
};

/* samples + lost + filtered = taken. Unmapped and truncated samples are among `samples`. */
struct op_counts {
	uint64_t samples, lost, filtered, throttled, unmapped, truncated;
};

void op_counts_add(struct op_counts *sum, const struct op_counts *more);

/* Windows that are further apart than this have a gap, or a step of the clock, between them. */
#define OP_SEAMLESS_NS (2 * OP_MS)

struct op_window {
	uint64_t first_sequence, last_sequence;
	uint64_t start_ns, length_ns, start_wall_ns;
	uint64_t lost_side_band; /* records of mappings and processes */
	const char *mark;	 /* the bookmark that ended it, or NULL */
	struct op_counts counts[OP_MOST_EVENTS];
};

struct op_segment {
	struct op_header header;
	struct op_tables tables; /* a node's image may be out of range, where entries were lost */
	OP_VEC(struct op_window) windows;
};

/* Where a group's window is among the segment's, or SIZE_MAX if its block was lost. */
static inline size_t op_window_of(const struct op_segment *segment, const struct op_group *group)
{
	uint64_t sequence = segment->header.first_sequence + group->window;
	size_t count = OP_COUNT_UP_TO(segment->windows, sequence);

	return count && segment->windows.at[count - 1].first_sequence == sequence ? count - 1
										  : SIZE_MAX;
}
