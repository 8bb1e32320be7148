/*
 * What the store holds. Every profile is made of rows of one shape:
 *
 *	(window, context, stack, samples, weight)
 *
 * A window is the stretch of time over which samples were summed. A context is an event with its
 * labels (labels.h). A stack is a leaf frame and a chain of callers (frame.h). The weight is what
 * the samples stand for, in the event's unit.
 *
 * A segment is a run of windows that share one header and one set of tables, to which its rows
 * refer by number. A window may have metrics (metrics.h) beside its rows. Strings are borrowed, and
 * are never NULL in what a reader hands out.
 */
#pragma once

#include "libdb/format/economy.h"
#include "libdb/format/event.h"
#include "libdb/format/frame.h"
#include "libdb/format/grain.h"
#include "libdb/format/labels.h"
#include "libdb/format/machine.h"
#include "libdb/format/process.h"
#include "libdb/format/speed.h"
#include "libutil/clock.h"

#define OP_LEAST_DEPTH_WITH_GAP 8 /* A smaller depth has no frames to spare for the root. */
#define OP_MOST_DEPTH 4096	  /* The most frames that a stack can have. */
#define OP_USUAL_DEPTH 1024	  /* The limit when the user gives none. */

/*
 * Which samples were kept apart when they were recorded, as bits. The numbers are stored. Format 1
 * used the bit 64, so a new flag must skip it.
 */
enum op_separate {
	OP_SEPARATE_LIB = 1,	/* Libraries are shown under their applications. */
	OP_SEPARATE_KERNEL = 2, /* So is kernel code. */
	OP_SEPARATE_THREAD = 4,
	OP_SEPARATE_CPU = 8,
	OP_SEPARATE_CPU_FORCED = 16, /* An event asked for OP_SEPARATE_CPU, and the user did not. */
	OP_SEPARATE_DATA = 32,	     /* Contexts have the labels of data addresses. */
};

/* How a live recording unwound its stacks. The numbers are stored. */
enum op_unwinder_kind { OP_UNWINDER_UNSTATED, OP_UNWINDER_COPIES, OP_UNWINDER_BPF };

/* What holds for a whole segment. */
struct op_header {
	uint8_t session_uuid[16]; /* It is the same in all the segments of one set of samples. */
	uint64_t first_sequence;  /* The sequence number of its first window. */
	struct op_machine machine;
	uint32_t separate;    /* A set of enum op_separate. */
	uint32_t stack_depth; /* The most frames that were asked for; 0 for a flat profile. */
	uint32_t stack_size;  /* The bytes of user stack that were copied for unwinding, or 0. */
	uint32_t unwinder;    /* enum op_unwinder_kind */
	uint32_t grain;	      /* enum op_grain */
	/* The online CPUs that took no samples: a list such as "2-7" or NULL, and their number. */
	const char *skipped_cpus;
	uint32_t skipped_count;
	/* A release with no limits on size and age stored it, so the default limits spare it. */
	bool predates_limits;
	uint32_t event_count;
	struct op_event_info events[OP_MOST_EVENTS];
};

/* The position of the first event of a kind, or the count of events if there is none. */
static inline uint32_t op_header_find_kind(const struct op_header *header, enum op_event_kind kind)
{
	uint32_t at = 0;

	while (at < header->event_count && header->events[at].kind != kind)
		at++;
	return at;
}

static inline bool op_header_has_kind(const struct op_header *header, enum op_event_kind kind)
{
	return op_header_find_kind(header, kind) < header->event_count;
}

/*
 * Whether totals of samples include an event. Those of resources count only if there is no other.
 */
static inline bool op_is_in_totals(const struct op_header *header, size_t event)
{
	for (size_t i = 0; op_is_resource(header->events[event].kind) && i < header->event_count;
	     i++)
		if (!op_is_resource(header->events[i].kind))
			return false;
	return true;
}

/* The entries that a segment's rows refer to by number. */
struct op_tables {
	OP_VEC(struct op_image_info) images;
	OP_VEC(const char *) texts; /* The values of labels that are text, such as cgroups. */
	OP_VEC(struct op_context) contexts;
	OP_VEC(struct op_function_info) functions;
	OP_VEC(struct op_node) nodes;
	OP_VEC(struct op_process_info) processes;
};

/* Returns an entry of the table of processes, or the unknown process if there is none. */
static inline const struct op_process_info *op_process_at(const struct op_tables *tables,
							  uint32_t number)
{
	return number < tables->processes.len ? &tables->processes.at[number] : &op_unknown_process;
}

void op_tables_deinit(struct op_tables *tables);
/* The image that a frame is in, or NULL if the frame is not native or its entry was lost. */
const struct op_image_info *op_image_of(const struct op_tables *tables, struct op_code_id code);
/* Whether the tables have the entry that the ID refers to. */
bool op_code_id_fits(const struct op_tables *tables, struct op_code_id code);

/* How well a frame explains a wait. A wait is charged to its innermost frame of the best rank. */
enum op_wait_rank { OP_RANK_KERNEL, OP_RANK_C_LIBRARY, OP_RANK_PROGRAM, OP_RANK_SCRIPT };

/* Ranks a frame by its image, which is NULL for a script's frame. */
enum op_wait_rank op_wait_rank_of(const struct op_image_info *image);
/*
 * The frame that a wait is charged to, in the stack whose innermost frame is `leaf`. Its type is
 * OP_FRAME_NONE if the stack has only kernel frames.
 */
struct op_node op_waiting_frame(const struct op_tables *tables, struct op_node leaf);

/* The samples of one stack. The row's group gives its window, context and leaf's code ID. */
struct op_row {
	uint64_t offset; /* The leaf frame's offset. */
	uint32_t caller; /* The node of the leaf's caller, or 0. */
	uint32_t group;	 /* Free for the use of whoever holds the row. It is not stored. */
	uint64_t samples, weight;
};

/* Rows that share a window, a context and their leaf's code ID, in order of offset and caller. */
struct op_group {
	uint32_t window; /* Its window's first sequence number, less the segment's. */
	uint32_t context;
	struct op_code_id code;
	size_t row_count;
	const struct op_row *rows;
};

/* The samples that the group adds to its window. */
uint64_t op_group_samples(const struct op_tables *tables, const struct op_group *group);

/* What became of one event's samples in a window: samples + lost + filtered = taken. */
struct op_counts {
	uint64_t samples;   /* These are stored in rows. */
	uint64_t lost;	    /* A full ring, queue or disk dropped these. */
	uint64_t filtered;  /* The user's choice of images left these out. */
	uint64_t throttled; /* How often the kernel paused sampling to limit the rate. */
	/* How many of `samples` are at an unknown address, and how many have a cut stack. */
	uint64_t unmapped, truncated;
};

void op_counts_add(struct op_counts *sum, const struct op_counts *more);

/* Windows that are further apart than this have a gap, or a step of the clock, between them. */
#define OP_SEAMLESS_NS (2 * OP_MS)

/* A stretch of time over which samples were summed. A set's windows are numbered in sequence. */
struct op_window {
	uint64_t first_sequence, last_sequence; /* They differ once windows have been merged. */
	/* `start_ns` is on CLOCK_MONOTONIC, and `start_wall_ns` counts from 1970. */
	uint64_t start_ns, length_ns, start_wall_ns;
	uint64_t lost_side_band; /* How many records of mappings and processes were lost. */
	const char *mark;	 /* The bookmark that ended it, or NULL. */
	uint32_t economies;	 /* Every enum op_economy that was in force during some of it. */
	uint64_t economy_ns;	 /* For how long any economy was in force. */
	struct op_speed speed;
	struct op_counts counts[OP_MOST_EVENTS]; /* In the order of the header's events. */
};

/* A decoded segment without its rows, which a reader hands over group by group. */
struct op_segment {
	struct op_header header;
	struct op_tables tables; /* After damage, a node may refer to an entry that is not there. */
	OP_VEC(struct op_window) windows;
	/* The blocks of its metrics, for a walk (metric_blocks.h). Their bytes are borrowed. */
	OP_VEC(struct op_cursor) metric_blocks;
	uint64_t block_types; /* A bit for each enum op_block_type that it holds. */
	bool has_unknown;     /* A later release stored something that this one has skipped. */
	/*
	 * It is a folded stand-in, such as a roll-up, for a segment that is stored in more detail.
	 */
	bool is_summary;
};

static inline bool op_segment_is_folded(const struct op_segment *segment)
{
	return segment->is_summary || op_grain_info(segment->header.grain)->is_folded;
}

/* Where a group's window is among the segment's, or SIZE_MAX if its block was lost. */
static inline size_t op_window_of(const struct op_segment *segment, const struct op_group *group)
{
	uint64_t sequence = segment->header.first_sequence + group->window;
	size_t count = OP_COUNT_UP_TO(segment->windows, sequence);

	return count && segment->windows.at[count - 1].first_sequence == sequence ? count - 1
										  : SIZE_MAX;
}
