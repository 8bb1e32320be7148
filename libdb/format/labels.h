/*
 * A context says under what circumstances samples were taken. It is an event and a set of labels.
 * A label is a fact about a sample that is not a place in code, and it is never stored as a frame.
 *
 * To add a label, give `struct op_context` a member for which 0 means "none", and add its row to
 * the table in labels.c. Storing, reading, merging, folding and archiving all work from that table.
 * Only the CPU, the process and the thread, for which 0 is a real value, use OP_MERGED instead.
 */
#pragma once

#include "libdb/format/cut.h"
#include "libdb/format/reason.h"
#include "libutil/buffer.h"

#define OP_MERGED UINT32_MAX /* A CPU, process or thread that was not recorded apart. */

/*
 * What a row has lost by folding. Its `caller` is then the innermost caller that was kept. The
 * numbers are stored.
 */
enum op_fold {
	OP_UNFOLDED,
	OP_FOLD_CALLERS, /* The callers between that one and the leaf are gone. */
	/*
	 * The leaf is rare too, so the samples are stored twice. A PATH row has the kept callers,
	 * and of the leaf only its image; reports with stacks read it. A LEAF row has the leaf and
	 * no callers; flat reports read it. Only the first of the two counts toward a window's
	 * samples.
	 */
	OP_FOLD_PATH,
	OP_FOLD_LEAF,
	OP_FOLD_COUNT,
};

/* The level of the memory hierarchy that served an access. The numbers are stored. */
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

#define OP_MOST_LATENCY ((1U << 26) - 1) /* Longer latencies are stored as this many cycles. */

/* How a sample's data address was accessed. A member is zero if the event does not report it. */
struct op_access {
	uint32_t latency;  /* In cycles. */
	uint8_t level;	   /* enum op_source_level */
	bool is_miss;	   /* The data was looked for at that level, and not found. */
	bool is_anonymous; /* No file backs the memory. */
	uint8_t unused;
};

/* Contexts are hashed and compared as bytes, so this structure must have no padding. */
struct op_context {
	uint32_t event;		 /* Its position in the segment's header. */
	uint32_t application;	 /* The image of the process's main program. */
	uint32_t cgroup;	 /* The number of its path among the segment's texts. */
	uint32_t cpu, tgid, tid; /* Each is OP_MERGED unless it was recorded apart. */
	uint8_t reason;		 /* enum op_reason */
	uint8_t cut;		 /* enum op_cut */
	uint8_t fold;		 /* enum op_fold */
	bool is_given_back;	 /* The row takes back memory that an earlier row has counted. */
	/*
	 * The data that was touched: the number of an image plus one, or 0 if the sample had no
	 * data address. In an ELF image, the offset is as far from the code as the data was, so it
	 * may lie beyond the end of the file. No run-time address is stored.
	 */
	uint32_t data_image;
	uint64_t data_offset;
	struct op_access access;
	/* An entry of the table of processes plus one, or 0 if none was recorded. */
	uint32_t process;
	/* Each is the number of a text plus one, or 0: a path, and the name of a process. */
	uint32_t file, waker;
	uint32_t padding;
};

/* The tables of a segment that a label's value can refer to. */
enum op_label_table { OP_TABLE_IMAGES, OP_TABLE_TEXTS, OP_TABLE_PROCESSES };

/* Encodes the event, and then a tag and a value for each label that is set. */
void op_put_context(struct op_buffer *out, const struct op_context *context);
/*
 * Decodes a context, and returns false if it is damaged. Sets `*has_unknown` if a later release
 * stored a label that this release does not know.
 */
bool op_take_context(struct op_cursor in, struct op_context *context, bool *has_unknown);

/* Replaces each label that refers to a table's entry by what `renumber` returns for it. */
typedef uint32_t op_renumber(void *state, enum op_label_table table, uint32_t number);
void op_context_renumber(struct op_context *context, op_renumber *renumber, void *state);
/*
 * Whether each label that refers to a table's entry is within that table. A lost process does no
 * harm.
 */
bool op_context_fits(const struct op_context *context, size_t image_count, size_t text_count);
