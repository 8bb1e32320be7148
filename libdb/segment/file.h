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
#define OP_MERGING ".merging" /* The temporary name of a segment that a merge is writing. */
#define OP_TABLES_FILE "tables"
#define OP_OUTLINE_FILE "outline"
#define OP_MOST_FILE_BYTES OP_GIB

/* An entry of a sealed segment's list of the files that hold its rows. */
struct op_sample_file {
	const char *name;
	uint64_t samples; /* How many the file should hold, so that a loss can be reported. */
};

/* A journal, or a sealed segment's tables file. Zero it, fill `bytes`, and then decode it. */
struct op_segment_file {
	struct op_buffer bytes;
	struct op_codec codec;
	struct op_segment segment;
	OP_VEC(struct op_sample_file) files;
	size_t committed; /* How many bytes there are up to the end of the last window block. */
	bool has_header, has_file_list, has_nodes; /* Whether each was decoded. */
	bool torn;				   /* The file ends in an interrupted write. */
	unsigned damaged;	       /* How many blocks or stretches of bytes were damaged. */
	unsigned version;	       /* The format of its header. */
	struct op_format1 *conversion; /* NULL unless its rows must be converted. */
};

/* How much of a file is decoded. */
enum op_decoding {
	OP_AS_STORED,	/* Neither decode the nodes nor convert an older format. */
	OP_FLAT,	/* Decode the nodes only if the rows mean nothing without them. */
	OP_WITH_STACKS, /* Decode the nodes too. */
};

/*
 * Decodes all of `file->bytes` except the rows, the metrics and the trace. `strings` will own the
 * strings. Damage is only counted; the call fails only if the file needs a newer release.
 */
struct op_error *op_segment_file_decode(struct op_segment_file *file, struct op_strings *strings,
					enum op_decoding how);
void op_segment_file_deinit(struct op_segment_file *file);

/*
 * Passes the groups in `bytes` to `reading->group`, and returns how many samples they hold. It
 * skips a group that refers to an entry that the segment lacks. In a journal it also skips a group
 * whose window block is missing, because that block commits the rows.
 */
uint64_t op_segment_visit_rows(struct op_segment_file *file, struct op_cursor bytes,
			       bool is_journal, const struct op_reading *reading);

/* Passes the committed trace events to `reading->event`. Returns false if a block is damaged. */
bool op_segment_visit_trace(struct op_segment_file *file, const struct op_reading *reading);

/*
 * Reads a file. A file that is missing, too large or on a failing disk reads as empty, and a
 * failing disk also sets `*disk_failed` unless that is NULL. Only a lack of permission, descriptors
 * or memory is an error. If `dir` is negative, errno must say why it did not open.
 */
struct op_error *op_read_or_empty(int dir, const char *name, struct op_buffer *bytes,
				  bool *disk_failed);
/*
 * Fails with ESTALE if the segment is gone. Removal starts with a rename, so if a segment is still
 * present after it was read, then all of it was read.
 */
struct op_error *op_segment_check_present(int set_dir, const struct op_segment_name *name);
