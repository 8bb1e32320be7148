#include "librecord/resource/feed.h"

enum op_resource op_resource_of(enum op_event_kind kind)
{
	return kind == OP_EVENT_MEMORY ? OP_MEMORY
	       : kind == OP_EVENT_IO   ? OP_IO
	       : kind == OP_EVENT_SYNC ? OP_SYNCS
				       : OP_WAITS;
}

struct op_resource_feed *op_resource_feed_open(const struct op_sampling *sampling,
					       struct op_unwinder *unwinder, uint64_t window_ns)
{
	struct op_watching how = { .pid = sampling->pid };

	OP_EACH (event, *sampling->events) {
		if (op_is_resource(event->kind)) {
			how.resources |= 1U << op_resource_of(event->kind);
			how.rate = event->rate;
		}
	}
	if (!how.resources)
		return NULL;
	struct op_resource_feed *feed = OP_NEW(struct op_resource_feed);

	feed->watcher = op_watcher_open(unwinder, how);
	feed->sweeper = op_sweeper_start(feed->watcher, unwinder, window_ns, how.rate);
	if (sampling->pid >
	    0) /* A sweep marks the process's threads, whose children inherit that. */
		op_sweeper_sweep(feed->sweeper);
	if (sampling->from_exec && !sampling->starts_held) {
		op_watcher_start_at_exec(feed->watcher);
		op_sweeper_switch(feed->sweeper, feed->is_on = true);
	}
	return feed;
}

bool op_resource_feed_close(struct op_resource_feed *feed)
{
	if (!feed)
		return true;
	op_watcher_attach(feed->watcher, false);
	if (!op_sweeper_finish(feed->sweeper))
		return false;
	op_watcher_free(feed->watcher);
	free(feed);
	return true;
}

void op_resource_feed_catch_up(struct op_resource_feed *feed)
{
	if (feed && feed->is_on)
		op_sweeper_sweep(feed->sweeper);
}

void op_resource_feed_switch(struct op_resource_feed *feed, bool on)
{
	if (!feed || feed->is_on == on)
		return;
	op_resource_feed_catch_up(feed);
	if (on)
		op_watcher_attach(feed->watcher, true);
	op_watcher_switch(feed->watcher, feed->is_on = on);
	op_sweeper_switch(feed->sweeper, on);
	op_resource_feed_catch_up(feed);
}

void op_resource_feed_pause(struct op_resource_feed *feed)
{
	op_resource_feed_switch(feed, false);
	if (feed)
		op_watcher_attach(feed->watcher, false);
}
