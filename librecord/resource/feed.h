/*
 * A live recording's supply of records about resources: the watcher in the kernel (bpf/watcher.h)
 * and the sweeper. The feed's thread sweeps shortly before each window ends, so that a long wait
 * counts in each window that it spans. It also keeps the hooks within their budget (duty.h).
 */
#pragma once

#include "bpf/watcher.h"

struct op_resource_feed;

/* Returns the resource of an event for which `op_is_resource` is true. */
enum op_resource op_resource_of(enum op_event_kind kind);

/*
 * Returns NULL if `sampling` has no event of a resource. The unwinder is borrowed. `cpus` is the
 * hooks' budget, as a number of CPUs, or 0.
 */
struct op_resource_feed *op_resource_feed_open(const struct op_sampling *sampling,
					       struct op_unwinder *unwinder, uint64_t window_ns,
					       double cpus);
struct op_watcher *op_resource_feed_watcher(const struct op_resource_feed *feed);
/* Gives the ring's records to `visit`, then calls `between`, and then gives it the sweeper's. */
void op_resource_feed_drain(struct op_resource_feed *feed, op_resource_visitor *visit,
			    void (*between)(void *context), void *context);
/*
 * Returns how often the slice of a resource's hooks is halved at present. Any thread may call it.
 */
unsigned op_resource_feed_halvings(const struct op_resource_feed *feed, enum op_resource resource);
/* Returns whether any resource has been watched for only a part of the time since the last call. */
bool op_resource_feed_take_part_time(struct op_resource_feed *feed);

/* The controlling thread calls the rest, which accept NULL. Each waits briefly for the feed's. */

enum op_feeding {
	OP_FEED_PAUSED, /* The hooks are out of the kernel. */
	OP_FEED_HELD,	/* They only follow the pages that were sampled before. */
	OP_FEED_ON,
};

void op_resource_feed_switch(struct op_resource_feed *feed, enum op_feeding feeding);
/* Squeezes the hooks (duty.h) or releases them, within about a second. It does not wait. */
void op_resource_feed_squeeze(struct op_resource_feed *feed, bool is_squeezed);
/* Accounts for all that has happened so far, as before a flush. */
void op_resource_feed_catch_up(struct op_resource_feed *feed);
/* Returns false if a process holds the feed's thread up. The unwinder must then not be freed. */
bool op_resource_feed_close(struct op_resource_feed *feed);
