#include "librecord/live.h"

#include "librecord/recorder_thread.h"
#include "librecord/source/drain.h"
#include "librecord/source/pacer.h"
#include "librecord/source/rings.h"
#include "libutil/clock.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

/* The default sizes of the queue. Each grows by the same amount again for every 16 CPUs. */
#define FLAT_QUEUE_BYTES (8 * OP_MIB)
#define STACK_QUEUE_BYTES (28 * OP_MIB)
#define TRACE_QUEUE_BYTES (128 * OP_MIB)

struct op_live {
	struct op_equipment equipment;
	struct op_sampler *sampler; /* It is the equipment's. */
	struct op_rings *rings;
	struct op_metric_source *metrics; /* It is borrowed, and may be NULL. */
	/*
	 * It guards `sampler`, the polling of `rings` and changes to `is_sampling`, and keeps the
	 * recorder's jobs in the order of the batches.
	 */
	pthread_mutex_t drain_lock;
	struct op_pacer *pacer; /* It runs the drain's thread. */
	struct op_recorder_thread *thread;
	uint64_t samples; /* See `op_live_progress`. Atomic. */
	uint64_t opened_ns;
	uint64_t question_ticket; /* See `op_live_responds`. Atomic. */
	bool is_sampling;
	bool polls_slowly; /* OP_ECONOMY_SLOW_POLLING is in force. `drain_lock` guards it. */

	pthread_mutex_t status_lock; /* It guards the next two fields, the last status. */
	struct op_counts totals;
	struct op_list status_lines;

	struct op_recorder *recorder; /* It belongs to `thread`. */
};

/* A job for the recorder's thread. The controlling thread waits until `done` is posted. */
struct request {
	struct op_live *live;
	enum op_flush how;
	op_between_windows *between;
	void *context;
	const char *mark;
	uint64_t handed_over_ns; /* When another recording took over, or 0. */
	struct op_error *err;
	sem_t done;
};

static uint64_t add_job(struct op_live *live, void (*run)(void *job), void *job)
{
	return op_recorder_thread_add(live->thread, run, job);
}

static void finish_flush(void *context, struct op_error *err, struct op_counts *totals)
{
	struct request *request = context;
	struct op_error *after =
		request->between ? request->between(request->context, totals) : NULL;

	if (after)
		op_error_free(err);
	request->err = after ? after : err;
	sem_post(&request->done);
}

static void check_helper(void *thread)
{
	op_recorder_thread_follow_parked(thread);
}

static void record_batch(void *argument)
{
	struct op_live *live = argument;

	/* Reading from the rings cannot fail. */
	op_failed(op_recorder_read(live->recorder, op_rings_source(live->rings)));
	if (op_recorder_needs_haste(live->recorder))
		op_pacer_hurry(live->pacer);
	op_recorder_thread_follow_parked(live->thread);
	__atomic_store_n(&live->samples, op_recorder_samples_read(live->recorder),
			 __ATOMIC_RELAXED);
}

/*
 * Empties the rings, and has the recorder read the batch. The caller holds `drain_lock`. Returns
 * whether the rings held any side-band record.
 */
static bool drain_once(struct op_live *live, bool is_last)
{
	bool has_side_band = op_rings_poll(live->rings, is_last);

	add_job(live, record_batch, live);
	return has_side_band;
}

static struct op_pass make_pass(void *context)
{
	struct op_live *live = context;

	pthread_mutex_lock(&live->drain_lock);
	struct op_pass pass = { live->is_sampling, live->is_sampling && drain_once(live, false),
				live->polls_slowly };

	if (!pass.is_sampling && live->sampler->how.unwind == OP_UNWIND_CFI)
		add_job(live, check_helper, live->thread);
	pthread_mutex_unlock(&live->drain_lock);
	return pass;
}

/*
 * Takes `drain_lock` on another thread than the drain's, and returns that thread's nice value. The
 * thread has the drain's priority meanwhile, or a busy machine could hold the drain up through it.
 */
static int lock_drain(struct op_live *live)
{
	int nice = getpriority(PRIO_PROCESS, (id_t)gettid());

	setpriority(PRIO_PROCESS, (id_t)gettid(), OP_MIN(nice, OP_RECORDING_PRIORITY));
	pthread_mutex_lock(&live->drain_lock);
	return nice;
}

static void unlock_drain(struct op_live *live, int nice)
{
	pthread_mutex_unlock(&live->drain_lock);
	setpriority(PRIO_PROCESS, (id_t)gettid(), nice);
}

static void await(sem_t *done)
{
	while (sem_wait(done) && errno == EINTR)
		;
	sem_destroy(done);
}

static void set_sampling(struct op_live *live, bool on)
{
	int nice = lock_drain(live);
	__atomic_store_n(&live->is_sampling, on, __ATOMIC_RELAXED);
	unlock_drain(live, nice);
	op_pacer_wake(live->pacer);
}

static void run_scan(void *argument)
{
	struct op_live *live = argument;

	op_recorder_load_kernel(live->recorder);
	op_recorder_scan(live->recorder, live->sampler->how.pid);
	for (size_t i = 1; i < live->sampler->how.pids.len; i++)
		op_recorder_scan(live->recorder, live->sampler->how.pids.at[i]);
	malloc_trim(0);
}

static void run_begin(void *argument)
{
	struct request *request = argument;
	const struct op_sampling *how = &request->live->sampler->how;

	op_recorder_begin(request->live->recorder,
			  how->from_exec	    ? request->live->opened_ns
			  : request->handed_over_ns ? request->handed_over_ns
						    : op_now_ns(),
			  op_wall_offset_ns());
	if (how->from_exec && !how->starts_held)
		op_recorder_watch(request->live->recorder, true, request->live->opened_ns);
	sem_post(&request->done);
}

/*
 * The side band starts before /proc is read, so that no change falls between the two. The caller
 * holds `drain_lock`.
 */
static void follow_processes(struct op_live *live)
{
	op_sampler_enable_side_band(live->sampler, true);
	add_job(live, run_scan, live);
}

void op_live_resume(struct op_live *live)
{
	struct request request = { .live = live };
	bool at_once = !live->sampler->how.from_exec;

	if (live->is_sampling)
		return;
	if (live->metrics)
		live->metrics->start(live->metrics);
	sem_init(&request.done, 0, 0);
	int nice = lock_drain(live);
	if (at_once)
		follow_processes(live);
	add_job(live, run_begin, &request);
	unlock_drain(live, nice);
	set_sampling(live, true);
	await(&request.done);
	if (at_once)
		op_live_hold(live, false);
}

struct watch_job {
	struct op_live *live;
	bool on;
	uint64_t now_ns;
};

static void run_watch(void *argument)
{
	OP_AUTO_FREE struct watch_job *job = argument;

	op_recorder_watch(job->live->recorder, job->on, job->now_ns);
}

/*
 * The change is queued for the recorder after the last record from before it, and ahead of the
 * first record from after it.
 */
void op_live_hold(struct op_live *live, bool is_held)
{
	op_resource_feed_switch(live->equipment.feed, is_held ? OP_FEED_HELD : OP_FEED_ON);
	int nice = lock_drain(live);
	struct watch_job job = { live, !is_held, op_now_ns() };
	bool has_probes = live->sampler->how.probes && live->is_sampling;

	if (has_probes && !is_held)
		drain_once(live, false);
	op_sampler_enable_samples(live->sampler, !is_held);
	if (has_probes && is_held)
		drain_once(live, false);
	if (has_probes)
		add_job(live, run_watch, op_memdup(&job, sizeof job));
	unlock_drain(live, nice);
}

/* Cuts a size down to its part of the limit on memory, if there is one. */
static uint64_t fit(const struct op_recording *recording, uint64_t bytes, unsigned divisor)
{
	return recording->most_bytes ? OP_MIN(bytes, recording->most_bytes / divisor) : bytes;
}

struct op_error *op_live_open(const struct op_sampling *sampling,
			      const struct op_recording *recording, uint64_t queue_samples,
			      struct op_live **out)
{
	struct op_recorder *recorder;
	struct op_equipment equipment = { 0 };
	struct op_recording equipped = *recording;
	struct op_error *err = op_equipment_open(&equipment, sampling, recording);

	equipped.sampler = equipment.sampler;
	equipped.unwinder = equipment.unwinder;
	equipped.why_no_unwinder = equipment.why_not_in_kernel;
	equipped.resources.feed = equipment.feed;
	equipped.resources.has_cgroup_ids = !err && equipment.sampler->with_cgroups;
	if (sampling->unwind == OP_UNWIND_CFI && sampling->events->len)
		equipped.header.unwinder =
			equipment.unwinder ? OP_UNWINDER_BPF : OP_UNWINDER_COPIES;
	if (!err)
		err = op_recorder_open(&equipped, &recorder);
	if (err) {
		op_equipment_close(&equipment);
		return err;
	}
	if (sampling->from_exec)
		op_recorder_load_kernel(recorder);
	bool copies_stacks = sampling->unwind == OP_UNWIND_CFI;
	uint64_t queue_bytes = (recording->observer ? TRACE_QUEUE_BYTES
				: copies_stacks	    ? STACK_QUEUE_BYTES
						    : FLAT_QUEUE_BYTES) *
			       (1 + recording->header.machine.cpu_count / 16);
	struct op_notebook *notebook = recording->notebook;
	struct op_live *live = OP_NEW(struct op_live);

	if (copies_stacks && sampling->events->len)
		op_recorder_allow_parking(recorder, fit(recording, queue_bytes, OP_PARKED_DIVISOR));
	if (queue_samples)
		queue_bytes = queue_samples * (copies_stacks ? sampling->stack_size : 64);
	*live = (struct op_live){ .opened_ns = op_now_ns(),
				  .equipment = equipment,
				  .metrics = recording->metrics,
				  .sampler = equipment.sampler,
				  .recorder = recorder,
				  .rings = op_rings_new(
					  equipment.sampler, notebook,
					  fit(recording, queue_bytes, OP_QUEUE_DIVISOR)),
				  .status_lock = PTHREAD_MUTEX_INITIALIZER,
				  .drain_lock = PTHREAD_MUTEX_INITIALIZER,
				  .pacer = op_pacer_new((struct op_pacing){
					  equipment.sampler, op_recording_window_ns(recording),
					  notebook && notebook->pages, make_pass, live }),
				  .thread = op_recorder_thread_start(recorder) };
	op_drain_add_feed(op_rings_drain(live->rings), equipment.feed);
	add_job(live, op_raise_priority, NULL);
	op_pacer_start(live->pacer);

	*out = live;
	return NULL;
}

static void begin_flush(void *argument)
{
	struct request *request = argument;

	if (request->handed_over_ns)
		op_recorder_advance(request->live->recorder, request->handed_over_ns);
	op_recorder_thread_flush(
		request->live->thread,
		(struct op_flush_order){ request->how, finish_flush, request, request->mark });
}

/* The caller then awaits the request. With `hands_over`, the window ends when this returns. */
static void start_flush(struct request *request, bool hands_over)
{
	struct op_live *live = request->live;
	bool is_last = request->how == OP_FLUSH_LAST;

	if (is_last)
		op_resource_feed_switch(live->equipment.feed, OP_FEED_PAUSED);
	op_resource_feed_catch_up(live->equipment.feed);
	sem_init(&request->done, 0, 0);
	int nice = lock_drain(live);
	if (is_last) {
		op_sampler_enable_samples(live->sampler, false);
		op_sampler_enable_side_band(live->sampler, false);
	}
	if (live->is_sampling)
		drain_once(live, is_last);
	if (is_last)
		__atomic_store_n(&live->is_sampling, false, __ATOMIC_RELAXED);
	request->handed_over_ns = hands_over ? op_now_ns() : 0;
	add_job(live, begin_flush, request);
	unlock_drain(live, nice);
}

static struct op_error *flush(struct request request)
{
	start_flush(&request, false);
	await(&request.done);
	return request.err;
}

struct op_error *op_live_flush(struct op_live *live, enum op_flush how, op_between_windows *between,
			       void *context)
{
	return flush((struct request){
		.live = live, .how = how, .between = between, .context = context });
}

struct op_error *op_live_mark(struct op_live *live, const char *text)
{
	return flush((struct request){ .live = live,
				       .how = live->is_sampling ? OP_FLUSH_WINDOW : OP_FLUSH_LAST,
				       .mark = text });
}

struct op_error *op_live_pause(struct op_live *live)
{
	return op_live_flush(live, OP_FLUSH_LAST, NULL, NULL);
}

/* The end of an old recording, which the store of the new one waits for. */
struct handover {
	struct request last_flush;
	struct op_counts totals;
	sem_t is_over;
};

static struct op_error *note_totals(void *handover, struct op_counts *totals)
{
	((struct handover *)handover)->totals = *totals;
	return NULL;
}

/* It holds the new store's thread up, because a set of samples has one writer at a time. */
static void await_old_store(void *argument, struct op_error *err, struct op_counts *totals)
{
	struct handover *handover = argument;

	op_error_free(err);
	await(&handover->last_flush.done);
	op_counts_add(totals, &handover->totals);
	sem_post(&handover->is_over);
}

struct op_error *op_live_take_over(struct op_live *live, struct op_live *old)
{
	struct handover handover = { .last_flush = { old, OP_FLUSH_LAST, note_totals,
						     .context = &handover } };
	struct request begin = { .live = live };
	bool goes_on = old->is_sampling;

	if (goes_on) {
		int nice = lock_drain(live);
		follow_processes(live);
		unlock_drain(live, nice);
		op_recorder_thread_wait(live->thread);
		if (live->metrics)
			live->metrics->start(live->metrics);
	}
	sem_init(&handover.is_over, 0, 0);
	start_flush(&handover.last_flush, goes_on);
	op_recorder_then(live->recorder, await_old_store, &handover);
	if (goes_on) {
		sem_init(&begin.done, 0, 0);
		begin.handed_over_ns = handover.last_flush.handed_over_ns;
		add_job(live, run_begin, &begin);
		set_sampling(live, true);
		op_live_hold(live, false);
		await(&begin.done);
	}
	await(&handover.is_over);
	return handover.last_flush.err;
}

static void do_nothing(void *unused)
{
	(void)unused;
}

bool op_live_responds(struct op_live *live)
{
	if (!op_recorder_thread_await(live->thread,
				      __atomic_load_n(&live->question_ticket, __ATOMIC_RELAXED), 0))
		return false;
	__atomic_store_n(&live->question_ticket, add_job(live, do_nothing, NULL), __ATOMIC_RELAXED);
	return true;
}

bool op_live_is_sampling(const struct op_live *live)
{
	return __atomic_load_n(&live->is_sampling, __ATOMIC_RELAXED);
}

uint64_t op_live_progress(const struct op_live *live)
{
	return __atomic_load_n(&live->samples, __ATOMIC_RELAXED);
}

static void run_status(void *argument)
{
	struct op_live *live = argument;

	pthread_mutex_lock(&live->status_lock);
	op_list_deinit(&live->status_lines);
	live->totals = op_recorder_status(live->recorder, &live->status_lines);
	pthread_mutex_unlock(&live->status_lock);
}

struct op_counts op_live_status(struct op_live *live, uint64_t patience_ns, struct op_list *lines)
{
	int nice = lock_drain(live);
	if (live->is_sampling)
		drain_once(live, false);
	uint64_t ticket = add_job(live, run_status, live);

	unlock_drain(live, nice);
	if (!op_recorder_thread_await(live->thread, ticket, patience_ns))
		op_list_add(lines,
			    "The recorder is behind, so the counts of samples are out of date");
	op_equipment_describe(&live->equipment, lines);
	pthread_mutex_lock(&live->status_lock);
	struct op_counts totals = live->totals;

	OP_EACH (line, live->status_lines)
		op_list_add(lines, *line);
	pthread_mutex_unlock(&live->status_lock);
	return totals;
}

struct op_kernel_cost op_live_kernel_cost(struct op_live *live)
{
	int nice = lock_drain(live);
	struct op_kernel_cost cost = op_equipment_cost(&live->equipment);

	unlock_drain(live, nice);
	return cost;
}

struct detail_job {
	struct op_live *live;
	struct op_detail detail;
	uint64_t now_ns;
};

static void run_set_detail(void *argument)
{
	OP_AUTO_FREE struct detail_job *job = argument;

	op_recorder_set_detail(job->live->recorder, job->detail, job->now_ns);
}

/* The rings are emptied as the rate changes, so each sample counts by the rate it was taken at. */
void op_live_set_detail(struct op_live *live, struct op_detail detail)
{
	int nice = lock_drain(live);
	struct detail_job job = { live, detail, op_now_ns() };

	live->polls_slowly = detail.economies & OP_ECONOMY_SLOW_POLLING;
	op_sampler_lower_rate(live->sampler, detail.rate_halvings);
	if (live->equipment.feed)
		op_watcher_lower_rate(op_resource_feed_watcher(live->equipment.feed),
				      detail.rate_halvings);
	op_resource_feed_squeeze(live->equipment.feed, detail.squeezes_hooks);
	if (live->equipment.unwinder)
		op_unwinder_thin(live->equipment.unwinder, detail.economies & OP_ECONOMY_SOME_STACKS
								   ? OP_SAMPLES_PER_STACK
								   : 1);
	if (live->is_sampling)
		drain_once(live, false);
	op_drain_limit_stacks(op_rings_drain(live->rings),
			      detail.economies & OP_ECONOMY_SHORT_STACKS ? OP_SHORT_STACK_BYTES
									 : 0);
	add_job(live, run_set_detail, op_memdup(&job, sizeof job));
	unlock_drain(live, nice);
}

static void run_drop_caches(void *recorder)
{
	op_recorder_drop_caches(recorder);
}

void op_live_drop_caches(struct op_live *live)
{
	int nice = lock_drain(live);
	op_drain_trim(op_rings_drain(live->rings));
	add_job(live, run_drop_caches, live->recorder);
	unlock_drain(live, nice);
}

struct op_error *op_live_close(struct op_live *live)
{
	if (!live)
		return NULL;
	struct op_error *err = op_live_pause(live);

	op_pacer_stop(live->pacer);
	op_recorder_thread_finish(live->thread);
	/* The pause has already written everything, and `err` holds any failure. */
	op_failed(op_recorder_close(live->recorder));
	op_rings_free(live->rings);
	op_equipment_close(&live->equipment);
	op_list_deinit(&live->status_lines);
	op_pacer_free(live->pacer);
	free(live);
	return err;
}
