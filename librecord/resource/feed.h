/*
 * A live recording's supply of records about resources: the watcher in the kernel (bpf/watcher.h)
 * and the sweeper, which start and stop together. Every function accepts a NULL feed.
 */
#pragma once

#include "librecord/resource/sweeper.h"

struct op_resource_feed {
	struct op_watcher *watcher;
	struct op_sweeper *sweeper;
	bool is_on;
};

/* Returns the resource of an event for which `op_is_resource` is true. */
enum op_resource op_resource_of(enum op_event_kind kind);

/* Returns NULL if `sampling` has no event of a resource. The unwinder is borrowed. */
struct op_resource_feed *op_resource_feed_open(const struct op_sampling *sampling,
					       struct op_unwinder *unwinder, uint64_t window_ns);
/* Returns false if the unwinder is still in use, and must not be freed. */
bool op_resource_feed_close(struct op_resource_feed *feed);

/* The controlling thread calls these. Each may wait briefly for a sweep. */
void op_resource_feed_switch(struct op_resource_feed *feed, bool on);
/* Accounts for all that has happened so far, as before a flush. */
void op_resource_feed_catch_up(struct op_resource_feed *feed);
/* Switches the feed off, and takes its hooks out of the kernel until it is switched on again. */
void op_resource_feed_pause(struct op_resource_feed *feed);
