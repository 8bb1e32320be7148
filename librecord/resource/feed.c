#include "librecord/resource/feed.h"

#include "librecord/resource/duty.h"
#include "librecord/resource/sweeper.h"
#include "libutil/clock.h"
#include "libutil/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LEAD_NS (250 * OP_MS) /* A sweep starts this long before its window ends. */
#define LONGEST_CYCLE_NS (10 * OP_SECOND)
#define PATIENCE_NS (2 * OP_SECOND)

struct op_resource_feed {
	struct op_watcher *watcher;
	struct op_sweeper *sweeper;
	struct op_worker *worker;
	int wake_fd;		/* An eventfd that ends the worker's sleep. */
	enum op_feeding wanted; /* It is atomic, and so are the next three. */
	bool is_squeezed;
	unsigned halvings[OP_HOOK_GROUPS];
	bool was_sliced[OP_HOOK_GROUPS]; /* At any time since this was last taken. */

	/* The rest belongs to the worker. */
	enum op_feeding feeding;
	bool is_over;
	uint64_t window_ns, sweep_ns, update_ns; /* The last two are when each is due. */
	uint64_t cycle_end_ns;
	struct op_duty duty;
};

enum op_resource op_resource_of(enum op_event_kind kind)
{
	return kind == OP_EVENT_MEMORY ? OP_MEMORY
	       : kind == OP_EVENT_IO   ? OP_IO
	       : kind == OP_EVENT_SYNC ? OP_SYNCS
				       : OP_WAITS;
}

/* Returns the next time that is LEAD_NS before a multiple of the length on the wall clock. */
static uint64_t next_end_ns(uint64_t now_ns, uint64_t length_ns)
{
	uint64_t left_ns = length_ns - (now_ns + op_wall_offset_ns() + LEAD_NS) % length_ns;

	return now_ns + (left_ns < OP_MS ? left_ns + length_ns : left_ns);
}

static void read_spending(const struct op_resource_feed *feed, uint64_t spent_ns[OP_HOOK_GROUPS])
{
	for (enum op_hook_group group = 0; group < OP_HOOK_GROUPS; group++)
		spent_ns[group] = op_watcher_cpu_ns(feed->watcher, group);
}

/* A sweep counts the waits up to a change of their scale, and another begins them after a gap. */
static void apply_duty(struct op_resource_feed *feed, bool sweeps)
{
	uint32_t before = op_watcher_scale(feed->watcher, OP_SWITCH_HOOKS);
	uint32_t after = feed->duty.groups[OP_SWITCH_HOOKS].scale;

	for (enum op_hook_group group = 0; group < OP_HOOK_GROUPS; group++) {
		if (group == OP_SWITCH_HOOKS && (sweeps || (before && before != after)))
			op_sweeper_sweep(feed->sweeper);
		op_watcher_attach(feed->watcher, group, feed->duty.groups[group].scale);
		__atomic_store_n(&feed->halvings[group], feed->duty.groups[group].halvings,
				 __ATOMIC_RELAXED);
		if (feed->duty.groups[group].scale != OP_FULL_TIME)
			__atomic_store_n(&feed->was_sliced[group], true, __ATOMIC_RELAXED);
	}
	if (after && !before)
		op_sweeper_sweep(feed->sweeper);
}

static void do_what_is_due(struct op_resource_feed *feed)
{
	uint64_t now_ns = op_now_ns(), spent_ns[OP_HOOK_GROUPS];
	bool sweeps = now_ns >= feed->sweep_ns;

	read_spending(feed, spent_ns);
	feed->sweep_ns = next_end_ns(now_ns, feed->window_ns);
	/* Cycles vary in length, or a job that starts on the minute would never meet a slice. */
	if (now_ns >= feed->cycle_end_ns)
		feed->cycle_end_ns =
			now_ns + feed->duty.cycle_ns * 3 / 4 +
			op_mix(now_ns, feed->cycle_end_ns) % (feed->duty.cycle_ns / 2 + 1);
	feed->duty.is_squeezed = __atomic_load_n(&feed->is_squeezed, __ATOMIC_RELAXED);
	feed->update_ns = op_duty_update(&feed->duty, now_ns, feed->cycle_end_ns, spent_ns);
	apply_duty(feed, sweeps);
}

/* Sleeps until something is due or there is another job, and then goes to the back of the queue. */
static void keep_time(void *argument)
{
	struct op_resource_feed *feed = argument;
	struct pollfd wake = { feed->wake_fd, POLLIN, 0 };
	uint64_t now_ns = op_now_ns(),
		 due_ns = OP_MAX(OP_MIN(feed->sweep_ns, feed->update_ns), now_ns);
	eventfd_t count;

	if (feed->is_over)
		return;
	if (poll(&wake, 1, feed->feeding == OP_FEED_ON ? (int)((due_ns - now_ns) / OP_MS) + 1 : -1))
		eventfd_read(feed->wake_fd, &count);
	else
		do_what_is_due(feed);
	op_worker_add(feed->worker, keep_time, feed);
}

static bool run_soon(struct op_resource_feed *feed, void (*job)(void *feed))
{
	uint64_t ticket = op_worker_add(feed->worker, job, feed);

	eventfd_write(feed->wake_fd, 1);
	return op_worker_await(feed->worker, ticket, PATIENCE_NS);
}

static void sweep(void *feed)
{
	op_sweeper_sweep(((struct op_resource_feed *)feed)->sweeper);
}

static void begin_duty(struct op_resource_feed *feed)
{
	uint64_t now_ns = op_now_ns(), spent_ns[OP_HOOK_GROUPS];

	read_spending(feed, spent_ns);
	op_duty_begin(&feed->duty, now_ns, spent_ns);
	feed->sweep_ns = next_end_ns(now_ns, feed->window_ns);
	feed->update_ns = now_ns + OP_SECOND;
}

static void follow_wish(void *argument)
{
	struct op_resource_feed *feed = argument;
	enum op_feeding wanted = __atomic_load_n(&feed->wanted, __ATOMIC_SEQ_CST);

	if (wanted == feed->feeding)
		return;
	if (feed->feeding == OP_FEED_ON)
		sweep(feed);
	feed->feeding = wanted;
	op_watcher_switch(feed->watcher, wanted == OP_FEED_ON);
	begin_duty(feed);
	for (enum op_hook_group group = 0; group < OP_HOOK_GROUPS; group++)
		op_watcher_attach(feed->watcher, group,
				  wanted == OP_FEED_PAUSED ? 0 : OP_FULL_TIME);
	op_sweeper_forget(feed->sweeper);
	if (wanted == OP_FEED_ON)
		sweep(feed);
}

struct op_resource_feed *op_resource_feed_open(const struct op_sampling *sampling,
					       struct op_unwinder *unwinder, uint64_t window_ns,
					       double cpus)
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
	feed->sweeper = op_sweeper_new(feed->watcher, unwinder, how.rate);
	feed->window_ns = window_ns;
	feed->duty = (struct op_duty){ cpus, (unsigned)sysconf(_SC_NPROCESSORS_ONLN),
				       .cycle_ns = OP_MIN(window_ns, LONGEST_CYCLE_NS) };
	feed->feeding = OP_FEED_HELD;
	begin_duty(feed);
	/* A sweep marks the process's threads, whose children inherit that. */
	if (sampling->pid > 0)
		sweep(feed);
	for (size_t i = 1; i < sampling->pids.len; i++) {
		op_watcher_follow(feed->watcher, sampling->pids.at[i]);
		sweep(feed);
	}
	if (sampling->from_exec && !sampling->starts_held) {
		op_watcher_start_at_exec(feed->watcher);
		feed->feeding = OP_FEED_ON;
	}
	feed->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	feed->worker = op_worker_start("op-sweep");
	op_worker_add(feed->worker, keep_time, feed);
	feed->wanted = feed->feeding;
	return feed;
}

struct op_watcher *op_resource_feed_watcher(const struct op_resource_feed *feed)
{
	return feed->watcher;
}

void op_resource_feed_drain(struct op_resource_feed *feed, op_resource_visitor *visit,
			    void (*between)(void *context), void *context)
{
	op_watcher_drain(feed->watcher, visit, context);
	between(context);
	op_sweeper_drain(feed->sweeper, visit, context);
}

static enum op_hook_group group_of(enum op_resource resource)
{
	return resource == OP_MEMORY ? OP_MEMORY_HOOKS
	       : resource == OP_IO   ? OP_IO_HOOKS
				     : OP_SWITCH_HOOKS;
}

unsigned op_resource_feed_halvings(const struct op_resource_feed *feed, enum op_resource resource)
{
	return __atomic_load_n(&feed->halvings[group_of(resource)], __ATOMIC_RELAXED);
}

bool op_resource_feed_take_part_time(struct op_resource_feed *feed)
{
	bool was_part_time = false;

	for (enum op_hook_group group = 0; group < OP_WAKER_HOOKS; group++) {
		was_part_time |=
			__atomic_exchange_n(&feed->was_sliced[group], false, __ATOMIC_RELAXED);
		was_part_time |= __atomic_load_n(&feed->halvings[group], __ATOMIC_RELAXED) > 0;
	}
	return was_part_time;
}

void op_resource_feed_switch(struct op_resource_feed *feed, enum op_feeding feeding)
{
	if (feed && __atomic_exchange_n(&feed->wanted, feeding, __ATOMIC_SEQ_CST) != feeding)
		run_soon(feed, follow_wish);
}

void op_resource_feed_squeeze(struct op_resource_feed *feed, bool is_squeezed)
{
	if (feed)
		__atomic_store_n(&feed->is_squeezed, is_squeezed, __ATOMIC_RELAXED);
}

void op_resource_feed_catch_up(struct op_resource_feed *feed)
{
	if (feed && __atomic_load_n(&feed->wanted, __ATOMIC_SEQ_CST) == OP_FEED_ON)
		run_soon(feed, sweep);
}

static void end_timekeeping(void *feed)
{
	((struct op_resource_feed *)feed)->is_over = true;
}

bool op_resource_feed_close(struct op_resource_feed *feed)
{
	if (!feed)
		return true;
	if (!run_soon(feed, end_timekeeping))
		return false;
	op_worker_finish(feed->worker);
	if (!op_sweeper_close(feed->sweeper))
		return false;
	op_watcher_free(feed->watcher);
	close(feed->wake_fd);
	free(feed);
	return true;
}
