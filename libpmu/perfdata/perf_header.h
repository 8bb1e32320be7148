/* What a perf.data file says about itself: its events, its machine and its build IDs. */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/sampling/record.h"

struct op_perf_event {
	struct perf_event_attr attr;
	char *name;
	struct op_layout layout;
	bool is_dummy; /* it only carries the side band */
};

struct op_perf_build_id {
	char *path;
	uint8_t size, bytes[20];
};

/* Zeroed is empty. */
struct op_perf_header {
	OP_VEC(struct op_perf_event *) events;
	struct op_stream stream;
	struct op_map event_by_id;
	struct op_machine machine; /* fields that the file does not give are empty */
	OP_VEC(struct op_perf_build_id) build_ids;
	uint64_t wall_offset_ns; /* if it was recorded with a clock of its own; otherwise 0 */
	uint32_t sampled_events; /* those that are no dummies; layouts count only these */
	bool is_piped;
	bool is_in_pieces; /* written by perf record --threads */
};

/* `ids` are the event's IDs, 8 bytes each. */
struct op_error *op_perf_header_add_event(struct op_perf_header *header, struct op_cursor attr,
					  struct op_cursor ids);
void op_perf_header_add_feature(struct op_perf_header *header, uint64_t feature,
				struct op_cursor in);
/* Takes one of the records that stand for the header in a pipe. Ignores any other. */
struct op_error *op_perf_header_add_record(struct op_perf_header *header, struct op_cursor record);
void op_perf_header_deinit(struct op_perf_header *header);
