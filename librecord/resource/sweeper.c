#include "librecord/resource/sweeper.h"

#include "bpf/remote.h"
#include "librecord/resource/thinning.h"
#include "libutil/clock.h"
#include "libutil/lock.h"
#include "libutil/worker.h"

#define LEAST_CHANGE (256 * OP_KIB) /* A smaller change in a process's memory is not reported. */
#define MOST_CACHED_BYTES (4 * OP_KIB)
#define MOST_READY_BYTES (8 * OP_MIB) /* Beyond this, further waits get no stack. */
/* A cached stack is walked again after so many uses, because the recorder may forget its names. */
#define MOST_USES 30
/* One sweep may spend this much CPU time on reasons and stacks, for each Hz of the frequency. */
#define READING_NS_PER_HZ OP_MS
#define PATIENCE_NS OP_SECOND

/* What is remembered of a wait or of a process, for as long as each sweep finds it again. */
struct memo {
	bool is_fresh;		 /* The present sweep has found it. */
	struct op_levels levels; /* A process's, as they were last reported. */
	unsigned reason;	 /* What a sleep of OP_POLLING turned out to be, or 0. */
	unsigned uses;
	struct op_buffer walked; /* It is empty if the stack is not cached. */
};

struct op_sweeper {
	struct op_watcher *watcher;
	uint64_t rate;

	pthread_mutex_t lock;
	struct op_buffer ready; /* Each record follows its size. The lock guards it. */

	struct op_map processes; /* It holds struct memo, and belongs to the thread that sweeps. */

	/*
	 * The rest belongs to the reader, which may be stuck on a lock of the process that it
	 * reads.
	 */
	struct op_worker *reader;
	struct op_buffer swept; /* The struct op_swept of the sweep that it is describing. */
	struct op_remote *remote;
	struct op_map waits; /* It holds struct memo. */
};

static struct memo *memo_of(struct op_map *memos, uint64_t key)
{
	struct memo *memo = op_map_get(memos, key);

	if (!memo)
		op_map_put(memos, key, memo = OP_NEW(struct memo));
	memo->is_fresh = true;
	return memo;
}

static struct memo *memo_of_wait(struct op_sweeper *sweeper, const struct op_swept *swept)
{
	return memo_of(&sweeper->waits,
		       op_mix(op_mix(swept->task, swept->switches), swept->head.tid));
}

static void free_memo(void *memo)
{
	free(((struct memo *)memo)->walked.at);
	free(memo);
}

static bool drop_if_stale(void *value, void *unused)
{
	struct memo *memo = value;
	bool is_stale = !memo->is_fresh;

	(void)unused;
	memo->is_fresh = false;
	if (is_stale)
		free_memo(memo);
	return is_stale;
}

static bool has_time(uint64_t deadline_ns)
{
	return op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < deadline_ns;
}

/* A record is dated when it is ready, so that the records stay in order. */
static void put_record(struct op_sweeper *sweeper, struct op_resource_sample *sample,
		       struct op_cursor walked)
{
	OP_LOCK(&sweeper->lock);
	bool has_stack = walked.left && sweeper->ready.len < MOST_READY_BYTES;
	size_t size = has_stack ? sizeof *sample : sizeof sample->head;

	sample->head.time_ns = op_now_ns();
	op_put_uint(&sweeper->ready, size + (has_stack ? walked.left : 0), 8);
	op_put(&sweeper->ready, sample, size);
	if (has_stack)
		op_put(&sweeper->ready, walked.at, walked.left);
}

static void report_levels(struct op_sweeper *sweeper, const struct op_swept *swept)
{
	struct memo *memo = memo_of(&sweeper->processes, swept->head.pid);
	struct op_resource_sample sample = {
		.head = { swept->head.pid, swept->head.tid, .cgroup_id = swept->head.cgroup_id,
			  .news = OP_NEWS_LEVELS, .is_forked = swept->head.is_forked,
			  .levels = swept->levels }
	};

	if (memo->uses && op_distance(memo->levels.anonymous, swept->levels.anonymous) +
					  op_distance(memo->levels.shared, swept->levels.shared) <
				  LEAST_CHANGE)
		return;
	memo->uses = 1;
	memo->levels = swept->levels;
	put_record(sweeper, &sample, (struct op_cursor){ 0 });
}

/* A first walk is not cached: the recorder may learn from it that the process is an interpreter. */
static struct op_cursor stack_of(struct op_sweeper *sweeper, const struct op_swept *swept,
				 uint64_t deadline_ns)
{
	struct memo *memo = memo_of_wait(sweeper, swept);

	if ((memo->uses++ % MOST_USES && memo->walked.len) || !has_time(deadline_ns))
		return op_buffer_cursor(&memo->walked);
	struct op_cursor walked = op_remote_walk(sweeper->remote, swept);

	memo->walked.len = 0;
	if (memo->uses > 1 && walked.left && walked.left <= MOST_CACHED_BYTES &&
	    !((const struct op_walked *)walked.at)->has_miss)
		op_put(&memo->walked, walked.at, walked.left);
	return walked;
}

static unsigned reason_of_polling(struct op_sweeper *sweeper, const struct op_swept *swept,
				  uint64_t deadline_ns)
{
	struct memo *memo = memo_of_wait(sweeper, swept);

	if (!memo->reason && has_time(deadline_ns))
		memo->reason = op_remote_reason(sweeper->remote, swept);
	return memo->reason ? memo->reason : OP_REASON_IDLE;
}

/*
 * Reports a sweep's waits. With a `reading_ns` of 0 it reads no process: the waits get no stacks,
 * and those whose reason lies in the process's memory count as idle.
 */
static void report_waits(struct op_sweeper *sweeper, struct op_buffer *all, uint64_t reading_ns)
{
	OP_AUTO_FREE OP_VEC(struct op_swept *) waits = { 0 };
	uint64_t start_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (size_t i = 0; i < all->len / sizeof(struct op_swept); i++) {
		struct op_swept *swept = (struct op_swept *)all->at + i;

		if (swept->head.reason == OP_POLLING)
			swept->head.reason =
				reading_ns ? (uint8_t)reason_of_polling(sweeper, swept,
									start_ns + reading_ns / 2)
					   : OP_REASON_IDLE;
		if (swept->head.weight || swept->head.second_weight)
			OP_PUSH(waits, swept);
	}
	op_thin_waits(waits.at, waits.len, sweeper->rate, op_now_ns());
	/* The idle waits come first, and are the first to do without. */
	for (size_t i = waits.len; i--;) {
		struct op_resource_sample sample = { waits.at[i]->head, { 0 }, "" };

		if (!sample.head.weight && !sample.head.second_weight)
			continue;
		memcpy(sample.kernel, waits.at[i]->kernel, sizeof sample.kernel);
		put_record(sweeper, &sample,
			   reading_ns ? stack_of(sweeper, waits.at[i], start_ns + reading_ns)
				      : (struct op_cursor){ 0 });
	}
	free(all->at);
}

static void read_processes(void *argument)
{
	struct op_sweeper *sweeper = argument;

	report_waits(sweeper, &sweeper->swept, sweeper->rate * READING_NS_PER_HZ);
	op_map_sweep(&sweeper->waits, drop_if_stale, NULL);
}

void op_sweeper_sweep(struct op_sweeper *sweeper)
{
	struct op_buffer all = { 0 };

	op_watcher_sweep(sweeper->watcher, &all);
	for (size_t i = 0; i < all.len / sizeof(struct op_swept); i++) {
		const struct op_swept *swept = (struct op_swept *)all.at + i;

		if (swept->head.pid == swept->head.tid)
			report_levels(sweeper, swept);
	}
	op_map_sweep(&sweeper->processes, drop_if_stale, NULL);
	if (op_worker_backlog(sweeper->reader)) {
		report_waits(sweeper, &all, 0);
		return;
	}
	sweeper->swept = all;
	op_worker_await(sweeper->reader, op_worker_add(sweeper->reader, read_processes, sweeper),
			PATIENCE_NS);
}

struct op_sweeper *op_sweeper_new(struct op_watcher *watcher, struct op_unwinder *unwinder,
				  uint64_t rate)
{
	struct op_sweeper *sweeper = OP_NEW(struct op_sweeper);

	*sweeper = (struct op_sweeper){ watcher, rate, PTHREAD_MUTEX_INITIALIZER,
					.reader = op_worker_start("op-remote"),
					.remote = op_remote_new(watcher, unwinder) };
	return sweeper;
}

void op_sweeper_forget(struct op_sweeper *sweeper)
{
	op_map_destroy(&sweeper->processes, free_memo);
}

void op_sweeper_drain(struct op_sweeper *sweeper, op_resource_visitor *visit, void *context)
{
	pthread_mutex_lock(&sweeper->lock);
	OP_AUTO_FREE struct op_buffer ready = sweeper->ready;

	sweeper->ready = (struct op_buffer){ 0 };
	pthread_mutex_unlock(&sweeper->lock);
	for (struct op_cursor in = op_buffer_cursor(&ready); in.left;) {
		struct op_cursor record = op_take_part(&in, op_take_u64(&in));

		if (!visit(context, record))
			op_watcher_lose(sweeper->watcher, (const void *)record.at);
	}
}

bool op_sweeper_close(struct op_sweeper *sweeper)
{
	if (op_worker_backlog(sweeper->reader))
		return false;
	op_worker_finish(sweeper->reader);
	op_remote_free(sweeper->remote);
	op_map_destroy(&sweeper->waits, free_memo);
	op_map_destroy(&sweeper->processes, free_memo);
	free(sweeper->ready.at);
	free(sweeper);
	return true;
}
