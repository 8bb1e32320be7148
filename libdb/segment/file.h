/*
 * Internal to libdb: decodes the file that describes a segment. That is the journal while the
 * segment is open, and its "tables" file once it is sealed.
 */
#pragma once

#include "libdb/format/encode.h"
#include "libdb/format/format1.h"
#include "libdb/segment/listing.h"
#include "libdb/segment/reading.h"

#define OP_JOURNAL "journal"
#define OP_DAMAGED_JOURNAL "journal.damaged"
#define OP_MERGING ".merging"
#define OP_TABLES_FILE "tables"
#define OP_OUTLINE_FILE "outline"
#define OP_MOST_FILE_BYTES OP_GIB

struct op_sample_file {
	const char *name;
	uint64_t samples;
};

/* A journal, or a sealed segment's tables file. */
struct op_segment_file {
	struct op_buffer bytes;
	struct op_codec codec;
	struct op_segment segment;
	OP_VEC(struct op_sample_file) files;
	size_t committed; /* the bytes up to the end of its last window */
	bool has_header, has_file_list, has_nodes, torn;
	unsigned damaged;	       /* How many blocks or stretches of bytes were no good. */
	unsigned version;	       /* The format of its header. */
	struct op_format1 *conversion; /* NULL unless its rows must be converted. */
};

enum op_decoding {
	OP_AS_STORED, /* Neither decode the nodes nor convert an older format. */
	OP_FLAT,      /* Decode the nodes only if the rows mean nothing without them. */
	OP_WITH_STACKS,
};

/* Decodes all of `file->bytes` but the rows and the trace. Fails only for a newer format. */
struct op_error *op_segment_file_decode(struct op_segment_file *file, struct op_strings *strings,
					enum op_decoding how);
void op_segment_file_deinit(struct op_segment_file *file);

/*
 * Visits the groups in `bytes` that refer only to entries that the segment has. In a journal they
 * also need their window, which is what commits them. Returns how many samples it visited.
 */
uint64_t op_segment_visit_rows(struct op_segment_file *file, struct op_cursor bytes,
			       bool is_journal, const struct op_reading *reading);

/* False if a block of events was damaged. */
bool op_segment_visit_trace(struct op_segment_file *file, const struct op_reading *reading);

/* A file that is missing, too large or on a failing disk reads as empty. The last sets the flag, if
 * any. */
struct op_error *op_read_or_empty(int dir, const char *name, struct op_buffer *bytes,
				  bool *disk_failed);
/* Removal starts with a rename, so a segment that is still present was read whole. Else ESTALE. */
struct op_error *op_segment_check_present(int set_dir, const struct op_segment_name *name);
