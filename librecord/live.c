#include "librecord/live.h"

#include "bpf/probes.h"
#include "librecord/source/rings.h"
#include "libutil/clock.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/*
 * A side-band record, such as a new mapping, wakes the drain at once, but at most once in
 * QUICKEST_MS. The passes over the rings then slow down gradually to one in SLOWEST_MS. So a new
 * process's first sample is seen while its files can still be read, and an idle machine is seldom
 * woken.
 */
#define QUICKEST_MS 10
#define SLOWEST_MS 1000
#define JIT_MS 50      /* The longest wait while a JIT's perf map is being followed. */
#define NOTEBOOK_MS 20 /* The longest wait with a notebook, which cannot wake the drain. */
/* The default sizes of the queue. Each grows by the same amount again for every 16 CPUs. */
#define FLAT_QUEUE_BYTES (8 * OP_MIB)
#define STACK_QUEUE_BYTES (28 * OP_MIB)
#define TRACE_QUEUE_BYTES (128 * OP_MIB)
#define SPARE_FILES 48 /* The descriptors that are needed besides those of the events. */
/*
 * The nice value of the drain's and the recorder's threads. With it, a machine with hundreds of
 * busy threads loses no samples.
 */
#define PRIORITY (-10)

struct op_live {
	struct op_wait_probes *waits; /* It is NULL unless there is an off-CPU event. */
	struct op_sampler *sampler;
	struct op_rings *rings;
	/*
	 * It guards `sampler`, the polling of `rings` and changes to `is_sampling`, and keeps the
	 * recorder's jobs in the order of the batches.
	 */
	pthread_mutex_t drain_lock;
	struct op_worker *drainer, *worker; /* The drain's thread and the recorder's thread. */
	int wake_fd;			    /* An eventfd that wakes the drain's thread. */
	bool closing;			    /* It tells the drain's thread to end. Atomic. */
	uint64_t fast_poll_until_ns;	    /* Until then, the drain wakes every JIT_MS. Atomic. */
	uint64_t samples;		    /* See `op_live_progress`. Atomic. */
	uint64_t opened_ns, window_ns;
	bool is_sampling, has_notebook;

	struct op_recorder *recorder; /* It belongs to the thread of `worker`. */
};

/* A job for the recorder's thread. The controlling thread waits until `done` is posted. */
struct request {
	struct op_live *live;
	enum op_flush how;
	op_between_windows *between;
	void *context;
	const char *mark;
	struct op_error *err;
	sem_t done;
};

static void record_batch(void *argument)
{
	struct op_live *live = argument;

	/* Reading from the rings cannot fail. */
	op_failed(op_recorder_read(live->recorder, op_rings_source(live->rings)));
	if (op_recorder_saw_jit_map(live->recorder)) {
		uint64_t now_ns = op_now_ns();

		if (__atomic_exchange_n(&live->fast_poll_until_ns, now_ns + SLOWEST_MS * OP_MS,
					__ATOMIC_RELAXED) < now_ns)
			eventfd_write(live->wake_fd, 1);
	}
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

	op_worker_add(live->worker, record_batch, live);
	return has_side_band;
}

/*
 * Waits until a ring of samples needs reading, `wake_fd` is written or, with `with_side_band`, a
 * side-band record arrives. Returns true if it timed out instead.
 */
static bool wait_for_rings(const struct op_live *live, bool with_side_band, int timeout_ms)
{
	struct pollfd waits[] = { { live->wake_fd, POLLIN, 0 },
				  { live->sampler->sample_poll, POLLIN, 0 },
				  { with_side_band ? live->sampler->side_band_poll : -1, POLLIN,
				    0 } };
	struct epoll_event ready[64];
	eventfd_t count;
	int woken = poll(waits, OP_LEN(waits), timeout_ms);

	if (waits[0].revents)
		eventfd_read(live->wake_fd, &count);
	for (size_t i = 1; i < OP_LEN(waits); i++)
		if (waits[i].revents)
			epoll_wait(waits[i].fd, ready, OP_LEN(ready), 0);
	return !woken;
}

static void raise_priority(void *unused)
{
	(void)unused;
	setpriority(PRIO_PROCESS, (id_t)gettid(), PRIORITY);
}

static void drain_until_closed(void *argument)
{
	struct op_live *live = argument;
	uint64_t side_band_ns = op_now_ns();

	raise_priority(NULL);
	while (!__atomic_load_n(&live->closing, __ATOMIC_ACQUIRE)) {
		pthread_mutex_lock(&live->drain_lock);
		bool is_sampling = live->is_sampling;

		if (is_sampling && drain_once(live, false))
			side_band_ns = op_now_ns();
		pthread_mutex_unlock(&live->drain_lock);

		uint64_t quiet_ms = (op_now_ns() - side_band_ns) / OP_MS;
		uint64_t most_ms =
			__atomic_load_n(&live->fast_poll_until_ns, __ATOMIC_RELAXED) > op_now_ns()
				? JIT_MS
			: live->has_notebook ? NOTEBOOK_MS
					     : SLOWEST_MS;

		/*
		 * A window is written as soon as it is over, so that a crash loses at most one
		 * window.
		 */
		uint64_t left_ns = live->window_ns - op_clock_ns(CLOCK_REALTIME) % live->window_ns;

		most_ms = OP_MIN(most_ms, left_ns / OP_MS + 1);
		if (!is_sampling)
			wait_for_rings(live, false, -1);
		else if (quiet_ms < QUICKEST_MS)
			wait_for_rings(live, false, QUICKEST_MS);
		else
			wait_for_rings(live, true, (int)OP_MIN(3 * quiet_ms, most_ms));
	}
}

static void await(struct request *request)
{
	while (sem_wait(&request->done) && errno == EINTR)
		;
	sem_destroy(&request->done);
}

static void set_sampling(struct op_live *live, bool on)
{
	pthread_mutex_lock(&live->drain_lock);
	live->is_sampling = on;
	pthread_mutex_unlock(&live->drain_lock);
	eventfd_write(live->wake_fd, 1);
}

static void run_begin(void *argument)
{
	struct request *request = argument;
	const struct op_sampling *how = &request->live->sampler->how;

	if (!how->from_exec) {
		op_recorder_load_kernel(request->live->recorder);
		op_recorder_scan(request->live->recorder, how->pid);
		malloc_trim(0);
	}
	op_recorder_begin(request->live->recorder,
			  how->from_exec ? request->live->opened_ns : op_now_ns(),
			  op_wall_offset_ns());
	if (how->from_exec && !how->starts_held)
		op_recorder_watch(request->live->recorder, true, request->live->opened_ns);
	sem_post(&request->done);
}

/* The side band starts before /proc is read, so that no change falls between the two. */
void op_live_resume(struct op_live *live)
{
	struct request request = { .live = live };
	bool at_once = !live->sampler->how.from_exec;

	if (live->is_sampling)
		return;
	sem_init(&request.done, 0, 0);
	if (at_once)
		op_sampler_enable_side_band(live->sampler, true);
	op_worker_add(live->worker, run_begin, &request);
	set_sampling(live, true);
	await(&request);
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
	pthread_mutex_lock(&live->drain_lock);
	struct watch_job job = { live, !is_held, op_now_ns() };
	bool has_probes = live->sampler->how.probes && live->is_sampling;

	if (has_probes && !is_held)
		drain_once(live, false);
	op_sampler_enable_samples(live->sampler, !is_held);
	if (has_probes && is_held)
		drain_once(live, false);
	if (has_probes)
		op_worker_add(live->worker, run_watch, op_memdup(&job, sizeof job));
	pthread_mutex_unlock(&live->drain_lock);
}

/* With too few descriptors, the recording would start and then be unable to open binaries. */
static struct op_error *check_file_limit(const struct op_sampling *sampling,
					 const struct op_recording *recording)
{
	uint64_t needed =
		SPARE_FILES + (sampling->events->len + 1) * recording->header.machine.cpu_count;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= needed)
		return NULL;
	return op_remedy(
		op_fail("the limit on open files is %ju, and cannot be raised",
			(uintmax_t)limit.rlim_cur),
		"set it to %" PRIu64 " at the least, with ulimit -n or LimitNOFILE=", needed);
}

struct op_error *op_live_open(const struct op_sampling *sampling,
			      const struct op_recording *recording, uint64_t queue_samples,
			      struct op_live **out)
{
	struct op_recorder *recorder;
	struct op_sampler *sampler;
	struct op_sampling with_waits = *sampling;
	struct op_wait_probes *waits;

	OP_TRY(check_file_limit(sampling, recording));
	OP_TRY(op_wait_probes_new(&with_waits, &waits));
	struct op_error *err = op_sampler_open(&with_waits, &sampler);

	if (!err)
		err = op_recorder_open(recording, &recorder);
	if (err) {
		op_sampler_close(sampler);
		op_wait_probes_free(waits);
		return err;
	}
	if (sampler->shrink && sampling->pid < 0)
		op_note(recording->notes,
			"warning: the rings are %u times smaller than planned, so samples may be "
			"lost; raise the limit on locked memory (ulimit -l)",
			1U << sampler->shrink);
	if (waits && waits->bpf_error)
		op_note(recording->notes,
			"warning: every switch will copy a stack, which slows a machine that "
			"switches often: %s",
			waits->bpf_error->message);
	if (sampling->from_exec)
		op_recorder_load_kernel(recorder);
	bool copies_stacks = sampling->unwind == OP_UNWIND_CFI;
	uint64_t queue_bytes = (recording->observer ? TRACE_QUEUE_BYTES
				: copies_stacks	    ? STACK_QUEUE_BYTES
						    : FLAT_QUEUE_BYTES) *
			       (1 + recording->header.machine.cpu_count / 16);
	struct op_notebook *notebook = recording->notebook;
	struct op_live *live = OP_NEW(struct op_live);

	if (queue_samples)
		queue_bytes = queue_samples * (copies_stacks ? sampling->stack_size : 64);
	*live = (struct op_live){ .opened_ns = op_now_ns(),
				  .window_ns = op_recording_window_ns(recording),
				  .waits = waits,
				  .sampler = sampler,
				  .recorder = recorder,
				  .rings = op_rings_new(sampler, notebook, queue_bytes),
				  .has_notebook = notebook && notebook->pages,
				  .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				  .drain_lock = PTHREAD_MUTEX_INITIALIZER,
				  .drainer = op_worker_start("op-drain"),
				  .worker = op_worker_start("op-record") };
	op_worker_add(live->worker, raise_priority, NULL);
	op_worker_add(live->drainer, drain_until_closed, live);

	*out = live;
	return NULL;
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

static void run_flush(void *argument)
{
	struct request *request = argument;

	if (request->mark)
		op_recorder_mark(request->live->recorder, request->mark);
	op_recorder_flush(request->live->recorder, request->how, finish_flush, request);
}

static struct op_error *flush(struct request request)
{
	struct op_live *live = request.live;

	sem_init(&request.done, 0, 0);
	pthread_mutex_lock(&live->drain_lock);
	if (request.how == OP_FLUSH_LAST) {
		op_sampler_enable_samples(live->sampler, false);
		op_sampler_enable_side_band(live->sampler, false);
	}
	if (live->is_sampling)
		drain_once(live, request.how == OP_FLUSH_LAST);
	live->is_sampling &= request.how != OP_FLUSH_LAST;
	op_worker_add(live->worker, run_flush, &request);
	pthread_mutex_unlock(&live->drain_lock);
	await(&request);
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

bool op_live_is_sampling(const struct op_live *live)
{
	return live->is_sampling;
}

uint64_t op_live_progress(const struct op_live *live)
{
	return __atomic_load_n(&live->samples, __ATOMIC_RELAXED);
}

struct op_error *op_live_close(struct op_live *live)
{
	if (!live)
		return NULL;
	struct op_error *err = op_live_pause(live);

	__atomic_store_n(&live->closing, true, __ATOMIC_RELEASE);
	eventfd_write(live->wake_fd, 1);
	op_worker_finish(live->drainer);
	op_worker_finish(live->worker);
	/* The pause has already written everything, and `err` holds any failure. */
	op_failed(op_recorder_close(live->recorder));
	op_rings_free(live->rings);
	op_sampler_close(live->sampler);
	op_wait_probes_free(live->waits);
	close(live->wake_fd);
	free(live);
	return err;
}
