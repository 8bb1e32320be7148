/*
 * What a perf.data file says about itself: its events, its machine and its binaries' build IDs.
 *
 * A file that perf wrote to disk has a table of events, and optional sections that are called
 * features. One that perf wrote to a pipe has special records in their place. The caller finds
 * those parts, and the functions here decode them.
 */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/sampling/record.h"

struct op_perf_event {
	struct perf_event_attr attr;
	char *name;
	struct op_layout layout;
	bool is_dummy; /* The event takes no samples, and only reports forks, execs and mappings. */
};

struct op_perf_build_id {
	char *path;
	uint8_t size, bytes[20];
};

/* A zeroed header is empty. It owns its events and build IDs, and their strings. */
struct op_perf_header {
	OP_VEC(struct op_perf_event *) events;
	struct op_stream stream;   /* `op_decode_record` decodes the file's records with this. */
	struct op_map event_by_id; /* Maps each ID in the records to one of `events`. */
	struct op_machine machine; /* Fields that the file does not give are empty. */
	OP_VEC(struct op_perf_build_id) build_ids;
	/*
	 * Adding this to a record's time gives wall-clock time. It is 0 if the file does not say.
	 */
	uint64_t wall_offset_ns;
	/* How many events are not dummies. A layout's `event` is an index among those. */
	uint32_t sampled_events;
	bool is_piped;	   /* The caller sets this for a file in the pipe format. */
	bool is_in_pieces; /* perf record --threads wrote the records to several files. */
};

/* Adds an event. `attr` is its perf_event_attr, and `ids` are its IDs, of 8 bytes each. */
struct op_error *op_perf_header_add_event(struct op_perf_header *header, struct op_cursor attr,
					  struct op_cursor ids);
/* Decodes the section of the feature with this number, or ignores one that is of no use here. */
void op_perf_header_add_feature(struct op_perf_header *header, uint64_t feature,
				struct op_cursor in);
/* Decodes one of the records that stand for the header in a pipe, and ignores any other record. */
struct op_error *op_perf_header_add_record(struct op_perf_header *header, struct op_cursor record);
void op_perf_header_deinit(struct op_perf_header *header);
