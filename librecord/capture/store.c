#include "librecord/capture/store.h"

#include "librecord/capture/process_labels.h"
#include "libutil/clock.h"
#include "libutil/lock.h"

#include <malloc.h>
#include <pthread.h>

#define MOST_UNWRITTEN 256 /* How many happenings are kept while the disk is full. */
#define SWEEP_PATIENCE_NS (2 * OP_SECOND)
#define STALL_NS (3 * OP_SECOND) /* The status names a store that has been stuck for this long. */

struct op_store {
	struct op_worker *worker;
	struct op_image_store *images;
	struct op_writer *writer;
	struct op_process_labels labels;
	uint32_t summed_events; /* It has a bit for each event that the totals count. */
	const struct op_notes *notes;
	char *last_problem;	  /* Why the last write failed, or NULL if it succeeded. */
	struct op_error *failure; /* The latest failure that no caller has taken, or NULL. */
	/* The last sweep, if it could not be written. Its happenings go into the next. */
	struct op_sweep *unwritten;
	struct op_counts totals;
	/* It guards the next two fields, and changes to `totals` and `last_problem`. */
	pthread_mutex_t status_lock;
	OP_VEC(struct op_counts) queued; /* The sums of the windows that are yet to be written. */
	uint64_t progress_ns; /* When a window was last written, or came to an empty queue. */
};

struct job {
	struct op_store *store;
	union {
		struct op_closed_window window;
		struct {
			bool takes_failure;
			op_store_done *done;
			void *context;
		} then;
	};
	uint64_t queued_ns; /* It is set only for a window. */
};

static void queue_job(void (*run)(void *job), struct job job)
{
	op_worker_add(job.store->worker, run, op_memdup(&job, sizeof job));
}

static uint32_t events_to_sum(const struct op_header *header)
{
	uint32_t events = 0;

	for (uint32_t i = 0; i < header->event_count; i++)
		if (op_is_in_totals(header, i) && header->events[i].kind != OP_EVENT_BRANCH)
			events |= 1U << i;
	return events;
}

struct op_store *op_store_new(const struct op_session *session, struct op_writer *writer,
			      const struct op_header *header, const struct op_notes *notes)
{
	struct op_store *store = OP_NEW(struct op_store);

	*store = (struct op_store){ .worker = op_worker_start("op-store"),
				    .writer = writer,
				    .summed_events = events_to_sum(header),
				    .notes = notes,
				    .status_lock = PTHREAD_MUTEX_INITIALIZER };
	store->images = op_image_store_new(session, store->worker, notes);
	return store;
}

struct op_image_store *op_store_images(const struct op_store *store)
{
	return store->images;
}

struct op_error *op_store_close(struct op_store *store)
{
	op_worker_finish(store->worker);
	op_image_store_free(store->images);
	op_writer_free(store->writer);
	op_process_labels_deinit(&store->labels);
	op_sweep_free(store->unwritten);

	struct op_error *failure = store->failure;

	free(store->last_problem);
	free(store->queued.at);
	free(store);
	return failure;
}

/* Takes over `err`, which is NULL for success. Tells the user when writes fail or recover. */
static void note_write_result(struct op_store *store, struct op_error *err)
{
	if (err && !store->last_problem)
		op_note(store->notes, "warning: %s", err->message);
	if (!err && store->last_problem)
		op_note(store->notes, "samples can be written again");
	pthread_mutex_lock(&store->status_lock);
	free(store->last_problem);
	store->last_problem = err ? op_strdup(err->message) : NULL;
	pthread_mutex_unlock(&store->status_lock);
	if (err) {
		op_error_free(store->failure);
		store->failure = err;
	}
}

struct op_counts op_store_sum(const struct op_store *store, const struct op_window *window)
{
	struct op_counts sum = { 0 };

	for (size_t i = 0; i < OP_MOST_EVENTS; i++)
		if (store->summed_events >> i & 1)
			op_counts_add(&sum, &window->counts[i]);
	return sum;
}

/* Moves the oldest queued window's counts to the totals. If it was not written, it is lost. */
static void count_window(struct op_store *store, bool is_written)
{
	pthread_mutex_lock(&store->status_lock);
	struct op_counts sum = *store->queued.at;

	memmove(store->queued.at, store->queued.at + 1, --store->queued.len * sizeof sum);
	if (!is_written)
		sum = (struct op_counts){ .lost = sum.lost + sum.samples,
					  .filtered = sum.filtered };
	op_counts_add(&store->totals, &sum);
	store->progress_ns = op_now_ns();
	pthread_mutex_unlock(&store->status_lock);
}

struct op_counts op_store_status(struct op_store *store, struct op_list *lines)
{
	OP_LOCK(&store->status_lock);
	struct op_counts totals = store->totals;
	uint64_t stalled_ns = store->queued.len ? op_now_ns() - store->progress_ns : 0;

	OP_EACH (sum, store->queued)
		op_counts_add(&totals, sum);
	if (store->last_problem)
		OP_PUSH(*lines,
			op_format("Problem: %s; samples are being dropped, and counted as lost",
				  store->last_problem));
	if (stalled_ns >= STALL_NS)
		OP_PUSH(*lines,
			op_format("Problem: samples have been waiting for the disk for %" PRIu64
				  " s",
				  stalled_ns / OP_SECOND));
	return totals;
}

/* `from` may be NULL. */
static void copy_happenings(struct op_sweep *into, const struct op_sweep *from)
{
	for (size_t i = 0, count = 0;
	     from && i < from->metrics.subjects.len && count < MOST_UNWRITTEN; i++) {
		const struct op_subject *subject = &from->metrics.subjects.at[i];
		struct op_subject_key key = subject->key;

		if (key.kind != OP_OF_HAPPENING)
			continue;
		key.name = op_strings_add(&into->strings, key.name);
		op_metrics_join(&into->metrics, key, &from->metrics, subject);
		count++;
	}
}

/* A sweep that comes too late belongs to its source, and the window is written without it. */
static void add_sweep(struct op_store *store, struct op_closed_window *closed, uint64_t queued_ns)
{
	if (!op_sweep_await(closed->sweep, queued_ns + SWEEP_PATIENCE_NS))
		closed->sweep = NULL;
	op_label_processes(&store->labels, &closed->commit, closed->sampled.at, closed->sweep);
	if (!closed->sweep)
		return;
	copy_happenings(closed->sweep, store->unwritten);
	op_sweep_free(store->unwritten);
	store->unwritten = NULL;
	closed->commit.metrics = &closed->sweep->metrics;
	OP_EACH (process, closed->sweep->fresh)
		OP_PUSH(closed->commit.fresh.processes, *process);
}

static void run_window(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	struct op_closed_window *closed = &job->window;
	struct op_commit *commit = &closed->commit;
	OP_AUTO_LIST struct op_list problems = { 0 };

	op_image_store_sync(job->store->images, job->queued_ns);
	if (closed->sweep)
		add_sweep(job->store, closed, job->queued_ns);
	OP_EACH (object, closed->objects)
		OP_PUSH(commit->fresh.images,
			op_image_store_describe(job->store->images, *object, &problems));

	struct op_error *err = op_writer_append(job->store->writer, commit);
	bool is_written = !err;

	count_window(job->store, is_written);
	note_write_result(job->store, err);
	OP_EACH (object, closed->objects)
		op_object_release(*object);
	OP_EACH (text, commit->fresh.texts)
		free((char *)*text);
	OP_EACH (function, commit->fresh.functions) {
		free((char *)function->name);
		free((char *)function->file);
	}
	op_tables_deinit(&commit->fresh);
	free((char *)commit->window.mark);
	free(commit->groups.at);
	free(commit->trace.at);
	free(closed->objects.at);
	free(closed->rows);
	free(closed->sampled.at);
	if (closed->sweep && !is_written)
		job->store->unwritten = closed->sweep;
	else
		op_sweep_free(closed->sweep);
}

void op_store_window(struct op_store *store, struct op_closed_window *window)
{
	pthread_mutex_lock(&store->status_lock);
	if (!store->queued.len)
		store->progress_ns = op_now_ns();
	OP_PUSH(store->queued, op_store_sum(store, &window->commit.window));
	pthread_mutex_unlock(&store->status_lock);
	queue_job(run_window, (struct job){ store, .window = *window, .queued_ns = op_now_ns() });
}

static void run_seal(void *argument)
{
	struct op_store *store = argument;

	struct op_error *err = op_writer_seal(store->writer);

	op_process_labels_deinit(&store->labels);
	/* A success does not show that the disk works: there may have been nothing to write. */
	if (err)
		note_write_result(store, err);
	malloc_trim(0);
}

void op_store_seal(struct op_store *store)
{
	op_worker_add(store->worker, run_seal, store);
}

static void run_then(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	struct op_error *failure = job->store->failure;

	op_image_store_settle(job->store->images);
	if (job->then.takes_failure)
		job->store->failure = NULL;
	else
		failure = NULL;
	if (!failure && job->store->last_problem)
		failure = op_remedy(op_fail("%s", job->store->last_problem),
				    "make the session's disk writable, with some room; until then "
				    "samples are counted as lost");
	job->then.done(job->then.context, failure, &job->store->totals);
}

void op_store_then(struct op_store *store, bool takes_failure, op_store_done *done, void *context)
{
	queue_job(run_then, (struct job){ store, .then = { takes_failure, done, context } });
}
