#include "librecord/resource/sweeper.h"

#include "bpf/remote.h"
#include "librecord/resource/thinning.h"
#include "libutil/clock.h"
#include "libutil/lock.h"

#define LEAST_CHANGE (256 * OP_KIB) /* A smaller change in a process's memory is not reported. */
#define MOST_CACHED_BYTES (4 * OP_KIB)
#define MOST_READY_BYTES (8 * OP_MIB) /* Beyond this, further waits get no stack. */
/* A cached stack is walked again after so many uses, because the recorder may forget its names. */
#define MOST_USES 30

/* What is remembered of a wait or of a process, for as long as each sweep finds it again. */
struct memo {
	uint64_t sweep;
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

	/* The rest belongs to the thread that sweeps. */
	struct op_remote *remote;
	struct op_map waits, processes; /* They hold struct memo. */
	uint64_t sweeps;
};

static struct memo *memo_of(struct op_sweeper *sweeper, struct op_map *memos, uint64_t key)
{
	struct memo *memo = op_map_get(memos, key);

	if (!memo)
		op_map_put(memos, key, memo = OP_NEW(struct memo));
	memo->sweep = sweeper->sweeps;
	return memo;
}

static struct memo *memo_of_wait(struct op_sweeper *sweeper, const struct op_swept *swept)
{
	return memo_of(sweeper, &sweeper->waits,
		       op_mix(op_mix(swept->task, swept->switches), swept->head.tid));
}

static void free_memo(void *memo)
{
	free(((struct memo *)memo)->walked.at);
	free(memo);
}

static bool drop_if_stale(void *memo, void *sweeper)
{
	if (((struct memo *)memo)->sweep == ((struct op_sweeper *)sweeper)->sweeps)
		return false;
	free_memo(memo);
	return true;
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
	struct memo *memo = memo_of(sweeper, &sweeper->processes, swept->head.pid);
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
static struct op_cursor stack_of(struct op_sweeper *sweeper, const struct op_swept *swept)
{
	struct memo *memo = memo_of_wait(sweeper, swept);

	if (memo->uses++ % MOST_USES && memo->walked.len)
		return op_buffer_cursor(&memo->walked);
	struct op_cursor walked = op_remote_walk(sweeper->remote, swept);

	memo->walked.len = 0;
	if (memo->uses > 1 && walked.left && walked.left <= MOST_CACHED_BYTES &&
	    !((const struct op_walked *)walked.at)->has_miss)
		op_put(&memo->walked, walked.at, walked.left);
	return walked;
}

static void report_wait(struct op_sweeper *sweeper, const struct op_swept *swept)
{
	struct op_resource_sample sample = { swept->head, { 0 }, "" };

	memcpy(sample.kernel, swept->kernel, sizeof sample.kernel);
	put_record(sweeper, &sample, stack_of(sweeper, swept));
}

static void settle_reason(struct op_sweeper *sweeper, struct op_swept *swept)
{
	struct memo *memo = memo_of_wait(sweeper, swept);

	if (swept->head.reason != OP_POLLING)
		return;
	if (!memo->reason)
		memo->reason = op_remote_reason(sweeper->remote, swept);
	swept->head.reason = (uint8_t)memo->reason;
}

void op_sweeper_sweep(struct op_sweeper *sweeper)
{
	OP_AUTO_FREE struct op_buffer all = { 0 };
	OP_AUTO_FREE OP_VEC(struct op_swept *) waits = { 0 };

	sweeper->sweeps++;
	op_watcher_sweep(sweeper->watcher, &all);
	for (size_t i = 0; i < all.len / sizeof(struct op_swept); i++) {
		struct op_swept *swept = (struct op_swept *)all.at + i;

		if (swept->head.pid == swept->head.tid)
			report_levels(sweeper, swept);
		if (swept->head.weight || swept->head.second_weight)
			OP_PUSH(waits, swept);
	}
	OP_EACH (wait, waits)
		settle_reason(sweeper, *wait);
	op_thin_waits(waits.at, waits.len, sweeper->rate, op_now_ns());
	OP_EACH (wait, waits)
		if ((*wait)->head.weight || (*wait)->head.second_weight)
			report_wait(sweeper, *wait);
	op_map_sweep(&sweeper->waits, drop_if_stale, sweeper);
	op_map_sweep(&sweeper->processes, drop_if_stale, sweeper);
}

struct op_sweeper *op_sweeper_new(struct op_watcher *watcher, struct op_unwinder *unwinder,
				  uint64_t rate)
{
	struct op_sweeper *sweeper = OP_NEW(struct op_sweeper);

	*sweeper = (struct op_sweeper){ watcher, rate, PTHREAD_MUTEX_INITIALIZER,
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

void op_sweeper_free(struct op_sweeper *sweeper)
{
	op_remote_free(sweeper->remote);
	op_map_destroy(&sweeper->waits, free_memo);
	op_map_destroy(&sweeper->processes, free_memo);
	free(sweeper->ready.at);
	free(sweeper);
}
