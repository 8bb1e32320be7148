/*
 * The recorder's part for the events memory, io, sync and wait. It turns their records
 * (bpf/programs/resource_record.h) into amounts for the counter. It belongs to the recorder's
 * thread. Every function accepts NULL, which stands for a recording without such events.
 */
#pragma once

#include "librecord/resource/feed.h"
#include "librecord/tally/counter.h"

struct op_resources;

struct op_resource_options {
	struct op_resource_feed *feed; /* It is borrowed, and may be NULL. */
	uint64_t rate;		       /* The recording's frequency. */
	bool names_files;
	bool has_cgroup_ids; /* The recorder can find a cgroup by its ID. */
};

/* Returns NULL if the header has no such event. The pointers are borrowed. */
struct op_resources *op_resources_new(const struct op_counting *parts, struct op_counter *counter,
				      struct op_resource_options options);
void op_resources_free(struct op_resources *resources);
/* Starts afresh, as after a pause. */
void op_resources_begin(struct op_resources *resources, uint64_t now_ns);
/*
 * Takes a record of the feed, whose attachment holds what the kernel wrote. After an OOM kill it
 * returns the text for a bookmark, which the caller frees. The window should then end soon.
 */
char *op_resources_take(struct op_resources *resources, const struct op_record *record);
void op_resources_note_exit(struct op_resources *resources, const struct op_record *record);
/* Completes the open window. */
void op_resources_end_window(struct op_resources *resources, uint64_t now_ns);
void op_resources_end_segment(struct op_resources *resources);
