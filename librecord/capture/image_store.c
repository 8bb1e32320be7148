#include "librecord/capture/image_store.h"

#include "libdb/images/lists.h"
#include "librecord/capture/kallsyms.h"
#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/lock.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#define LOG_STEP (4 * OP_MIB) /* The most bytes of a JIT's file that are copied at once. */
/* By this age, a short run's samples have all been unwound. */
#define SNAPSHOT_NS (5 * OP_SECOND)
#define MOST_SNAPSHOT_BYTES (96 * OP_MIB)
#define MOST_QUEUED_UPKEEPS 3 /* Each holds descriptors. */
/* A window waits this long for its binaries to be kept, and a flush this long for upkeep. */
#define PATIENCE_NS (2 * OP_SECOND)

struct snapshot {
	uint64_t number, bytes, taken_ns;
};

struct op_image_store {
	struct op_worker *worker;	/* The store's thread, which is borrowed. */
	struct op_worker *quick_worker; /* It runs only the copies with OP_KEEP_AT_ONCE. */
	struct op_worker *index_worker; /* It indexes or copies identified binaries. */
	struct op_worker *upkeep_worker;
	pthread_mutex_t problem_lock; /* It guards the `problem` of every ELF object. */
	const struct op_session *session;
	struct op_codec codec;	      /* It compresses the pieces of JIT logs. */
	struct op_list unsynced_logs; /* The JIT logs that have grown since the last window. */
	bool postpones_copies;	      /* See `op_image_store_postpone_copies`. Atomic. */
	struct op_upkeep upkeep;
	unsigned queued_upkeeps; /* Atomic. */
	/* Only the quick worker uses these three. The snapshots are in order of age. */
	OP_VEC(struct snapshot) snapshots;
	uint64_t snapshot_bytes, last_snapshot;
	bool has_new_images; /* A copy has been made since the last window. Atomic. */
	size_t backlog;	     /* See `op_image_store_backlog`. Atomic. */
};

struct job {
	struct op_image_store *store;
	union {
		struct {
			struct op_object *object;
			int fd;
			struct op_buffer symbols;
			bool is_quick;
			bool follows_snapshot;	 /* The object has a job on the quick worker too. */
			bool is_just_identified; /* See `struct op_original`. */
		} keep;
		struct op_log_piece piece;
		struct op_known_binaries binaries;
	};
};

static void queue_job(void (*run)(void *job), struct job job)
{
	op_worker_add(job.store->worker, run, op_memdup(&job, sizeof job));
}

struct op_image_store *op_image_store_new(const struct op_session *session,
					  struct op_worker *worker, const struct op_notes *notes)
{
	struct op_image_store *store = OP_NEW(struct op_image_store);

	*store = (struct op_image_store){ .worker = worker,
					  .quick_worker = op_worker_start("op-copy"),
					  .index_worker = op_worker_start("op-index"),
					  .upkeep_worker = op_worker_start("op-upkeep"),
					  .problem_lock = PTHREAD_MUTEX_INITIALIZER,
					  .session = session,
					  /* During a reload, two stores name snapshots. */
					  .last_snapshot = op_now_ns(),
					  .upkeep = { .session = session, .notes = notes } };
	return store;
}

static void remove_snapshots(struct op_image_store *store, uint64_t until_ns)
{
	size_t left = 0;

	OP_EACH (snapshot, store->snapshots) {
		OP_AUTO_FREE char *name = op_snapshot_name(snapshot->number);

		if (snapshot->taken_ns > until_ns) {
			store->snapshots.at[left++] = *snapshot;
			continue;
		}
		op_remove_snapshot(store->session, name);
		store->snapshot_bytes -= snapshot->bytes;
	}
	store->snapshots.len = left;
}

static void run_expire_snapshots(void *store)
{
	remove_snapshots(store, op_now_ns() - SNAPSHOT_NS);
}

static void run_remove_snapshots(void *store)
{
	remove_snapshots(store, UINT64_MAX);
}

/* This runs in turn, because the jobs before it may read the snapshots. */
static void run_drop_snapshots(void *argument)
{
	struct op_image_store *store = argument;

	op_worker_add(store->quick_worker, run_remove_snapshots, store);
	op_worker_wait(store->quick_worker);
}

void op_image_store_drop_snapshots(struct op_image_store *store)
{
	op_worker_add(store->worker, run_drop_snapshots, store);
}

static void adopt_name(const struct op_image_store *store, struct op_object *object)
{
	object->pinned_by = store->session->keeper;
	__atomic_store_n(&object->is_identified, true, __ATOMIC_RELEASE);
}

static struct op_error *keep_symbols(struct op_image_store *store, struct op_object *object,
				     struct op_buffer *symbols)
{
	if (!op_keep_known_symbols(store->session, &object->kept)) {
		if (object->kind == OP_IMAGE_KERNEL && !symbols->len)
			op_kallsyms_list_text("/proc", symbols);
		OP_TRY(op_keep_symbols(store->session, symbols->at, symbols->len, &object->kept));
	}
	adopt_name(store, object);
	return op_upkeep_hold(&store->upkeep, object);
}

static bool is_the_disks_fault(const struct op_error *err)
{
	return err->errnum == ENOSPC || err->errnum == EDQUOT || err->errnum == EROFS ||
	       err->errnum == EIO;
}

/* Takes over `err`. */
static void note_keep_result(struct op_image_store *store, struct op_object *object,
			     struct op_error *err)
{
	OP_LOCK(&store->problem_lock);
	free(object->problem);
	object->problem = err ? op_strdup(err->message) : NULL;
	__atomic_store_n(&object->failed_ns, err ? op_now_ns() : 0, __ATOMIC_RELAXED);
	if (err)
		__atomic_store_n(&object->may_retry, is_the_disks_fault(err), __ATOMIC_RELEASE);
	else
		__atomic_store_n(&store->has_new_images, true, __ATOMIC_RELEASE);
	op_error_free(err);
}

static void run_index(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	OP_AUTO_CLOSE int fd = job->keep.fd;
	struct op_image_store *store = job->store;
	struct op_object *object = job->keep.object;
	struct op_original original = { fd, &object->seen, &object->origin,
					job->keep.is_just_identified };
	bool is_copied;
	struct op_error *err = op_keep_binary(
		store->session, &original, object->kept.name,
		__atomic_load_n(&store->postpones_copies, __ATOMIC_RELAXED), &is_copied);

	if (!err)
		__atomic_store_n(&object->is_kept, is_copied, __ATOMIC_RELEASE);
	note_keep_result(store, object, err);
	__atomic_sub_fetch(&store->backlog, job->keep.is_quick, __ATOMIC_RELAXED);
	op_object_release(object);
}

/* Gives the object its kept name, which is all that a window needs, and queues the rest. */
static struct op_error *identify_elf(struct op_image_store *store, struct op_object *object,
				     int path_fd, bool is_quick)
{
	OP_AUTO_CLOSE int fd = op_object_open_snapshot(object, store->session->images);
	bool is_new = !object->is_identified;

	if (fd < 0 && path_fd >= 0)
		fd = op_reopen(path_fd);
	if (fd < 0)
		return path_fd < 0 ? op_fail("the file was gone before it could be opened")
				   : op_fail_errno("the file could not be read");
	if (is_new) {
		OP_TRY(op_identify_binary(
			store->session,
			&(struct op_original){ fd, &object->seen, .origin = &object->origin },
			&object->kept));
		adopt_name(store, object);
	}
	struct job job = { store, .keep = { op_object_share(object), op_take_fd(&fd),
					    .is_quick = is_quick, .is_just_identified = is_new } };

	__atomic_add_fetch(&store->backlog, is_quick, __ATOMIC_RELAXED);
	/* The plain copy of a file that may soon be overwritten cannot wait in the queue. */
	if (is_quick && !op_keeper_earns_copies(store->session->keeper) &&
	    !__atomic_load_n(&store->postpones_copies, __ATOMIC_RELAXED))
		run_index(op_memdup(&job, sizeof job));
	else
		op_worker_add(store->index_worker, run_index, op_memdup(&job, sizeof job));
	return NULL;
}

static void keep_elf(struct op_image_store *store, struct op_object *object, int path_fd,
		     bool is_quick)
{
	struct op_error *err = identify_elf(store, object, path_fd, is_quick);

	if (err)
		note_keep_result(store, object, err);
}

static bool needs_keeping(struct op_image_store *store, const struct op_object *object)
{
	OP_LOCK(&store->problem_lock);
	return !object->is_identified || object->problem;
}

static void run_keep(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	OP_AUTO_FREE struct op_buffer symbols = job->keep.symbols;
	OP_AUTO_CLOSE int fd = job->keep.fd;
	struct op_object *object = job->keep.object;

	op_failed(op_session_repair(job->store->session));
	if (job->keep.follows_snapshot)
		op_worker_wait(job->store->quick_worker);
	bool is_needed = needs_keeping(job->store, object);

	if (is_needed && object->kind == OP_IMAGE_ELF)
		keep_elf(job->store, object, fd, job->keep.is_quick);
	else if (is_needed)
		note_keep_result(job->store, object, keep_symbols(job->store, object, &symbols));
	__atomic_sub_fetch(&job->store->backlog, job->keep.is_quick, __ATOMIC_RELAXED);
	op_object_release(object);
}

static bool take_snapshot(struct op_image_store *store, struct op_object *object, int path_fd)
{
	struct snapshot snapshot = { ++store->last_snapshot, (uint64_t)object->seen.st_size,
				     op_now_ns() };
	OP_AUTO_FREE char *name = op_snapshot_name(snapshot.number);
	OP_AUTO_CLOSE int fd = op_reopen(path_fd);

	run_expire_snapshots(store);
	if (fd < 0 || store->snapshot_bytes + snapshot.bytes > MOST_SNAPSHOT_BYTES ||
	    op_failed(op_take_snapshot(
		    store->session,
		    &(struct op_original){ fd, &object->seen, .origin = &object->origin }, name)))
		return false;
	OP_PUSH(store->snapshots, snapshot);
	store->snapshot_bytes += snapshot.bytes;
	__atomic_store_n(&object->snapshot, snapshot.number, __ATOMIC_RELEASE);
	return true;
}

/* If there is no room for a snapshot, the names are kept at once instead. */
static void run_snapshot(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	OP_AUTO_CLOSE int fd = job->keep.fd;
	struct op_object *object = job->keep.object;

	if (!take_snapshot(job->store, object, fd))
		keep_elf(job->store, object, fd, true);
	__atomic_sub_fetch(&job->store->backlog, 1, __ATOMIC_RELAXED);
	op_object_release(object);
}

static void run_upkeep(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	struct op_image_store *store = job->store;

	op_upkeep_run(&store->upkeep, &job->binaries,
		      !__atomic_load_n(&store->postpones_copies, __ATOMIC_RELAXED));
	op_known_binaries_deinit(&job->binaries);
	__atomic_sub_fetch(&store->queued_upkeeps, 1, __ATOMIC_RELAXED);
}

/* This is the part of upkeep that belongs to the store's thread. */
static void run_short_upkeep(void *argument)
{
	struct op_image_store *store = argument;

	op_upkeep_restore_held(&store->upkeep);
	if (op_keeper_earns_copies(store->session->keeper))
		op_worker_add(store->quick_worker, run_expire_snapshots, store);
}

static void begin_upkeep(void *argument)
{
	struct job *job = argument;
	struct op_image_store *store = job->store;

	run_short_upkeep(store);
	job->binaries.are_being_kept = op_worker_backlog(store->index_worker);
	/* A job that has to wait must not keep file systems busy meanwhile. */
	if (op_worker_backlog(store->upkeep_worker))
		OP_EACH (binary, job->binaries)
			op_close_at(&binary->fd);
	op_worker_add(store->upkeep_worker, run_upkeep, job);
}

void op_image_store_upkeep(struct op_image_store *store, struct op_known_binaries binaries)
{
	if (__atomic_load_n(&store->queued_upkeeps, __ATOMIC_RELAXED) >= MOST_QUEUED_UPKEEPS) {
		op_known_binaries_deinit(&binaries);
		op_worker_add(store->worker, run_short_upkeep, store);
		return;
	}
	__atomic_add_fetch(&store->queued_upkeeps, 1, __ATOMIC_RELAXED);
	queue_job(begin_upkeep, (struct job){ store, .binaries = binaries });
}

void op_image_store_postpone_copies(struct op_image_store *store, bool postpones)
{
	__atomic_store_n(&store->postpones_copies, postpones, __ATOMIC_RELAXED);
}

size_t op_image_store_backlog(const struct op_image_store *store)
{
	return __atomic_load_n(&store->backlog, __ATOMIC_RELAXED);
}

void op_image_store_keep(struct op_image_store *store, struct op_object *object,
			 enum op_keep_when when)
{
	if (object->wanted)
		return;
	bool is_quick = when == OP_KEEP_AT_ONCE;
	bool is_snapshot = is_quick && op_keeper_earns_copies(store->session->keeper);
	struct job job = { store,
			   .keep = { op_object_share(object), fcntl(object->fd, F_DUPFD_CLOEXEC, 0),
				     object->symbols, is_quick,
				     .follows_snapshot = object->wants_snapshot } };

	object->wants_snapshot |= is_snapshot;
	object->wanted = !is_snapshot;
	__atomic_add_fetch(&store->backlog, is_quick, __ATOMIC_RELAXED);
	op_worker_add(is_quick ? store->quick_worker : store->worker,
		      is_snapshot ? run_snapshot : run_keep, op_memdup(&job, sizeof job));
	object->symbols = (struct op_buffer){ 0 };
}

/* A log that has lost its earlier pieces must not be continued, as it could give wrong names. */
static struct op_error *append_piece(struct op_image_store *store, const struct op_log_piece *piece,
				     const struct op_buffer *bytes)
{
	struct op_object *log = piece->log;

	OP_TRY(log->is_held ? op_upkeep_hold(&store->upkeep, log) : NULL);
	OP_TRY(op_keep_piece(store->session, log->kept.name, &piece->origin, &store->codec, bytes));
	return log->is_held ? NULL : op_upkeep_hold(&store->upkeep, log);
}

static void run_append_log(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	OP_AUTO_CLOSE int fd = job->piece.fd;
	struct op_log_piece *piece = &job->piece;
	struct op_image_store *store = job->store;

	if (!op_list_has(&store->unsynced_logs, piece->log->kept.name))
		op_list_add(&store->unsynced_logs, piece->log->kept.name);

	for (uint64_t done = 0, step; done < piece->size && !piece->log->problem;
	     done += step, bytes.len = 0) {
		step = OP_MIN(piece->size - done, LOG_STEP);
		op_put_uint(&bytes, done ? piece->flags & ~OP_JIT_RESTART : piece->flags, 1);
		op_put_uint(&bytes, piece->earliest_ns, 8);
		op_put_uint(&bytes, piece->latest_ns, 8);
		op_put_uint(&bytes, step, 4);
		OP_EXTEND(bytes, bytes.len + step);
		struct op_error *err =
			op_read_at(fd, bytes.at + bytes.len - step, step, piece->offset + done)
				? append_piece(store, piece, &bytes)
				: op_fail("the file could not be read");

		if (!err)
			continue;
		__atomic_store_n(&piece->log->failed_ns, op_now_ns(), __ATOMIC_RELAXED);
		piece->log->problem =
			op_format("a part of its map could not be copied: %s", err->message);
		op_keep_log_end(store->session, piece->log->kept.name);
		op_error_free(err);
	}
	op_object_release(piece->log);
}

void op_image_store_append_log(struct op_image_store *store, const struct op_log_piece *piece)
{
	op_object_share(piece->log);
	queue_job(run_append_log, (struct job){ store, .piece = *piece });
}

static void do_nothing(void *unused)
{
	(void)unused;
}

/* Waits for the jobs that the worker has now, but only until `end_ns`. */
static void wait_until(struct op_worker *worker, uint64_t end_ns)
{
	uint64_t now_ns = op_now_ns();

	if (now_ns < end_ns && op_worker_backlog(worker))
		op_worker_await(worker, op_worker_add(worker, do_nothing, NULL), end_ns - now_ns);
}

struct op_image_info op_image_store_describe(struct op_image_store *store,
					     const struct op_object *object,
					     struct op_list *problems)
{
	OP_LOCK(&store->problem_lock);
	struct op_image_info info = op_object_describe(object);

	if (info.problem) {
		op_list_add(problems, info.problem);
		info.problem = problems->at[problems->len - 1];
	}
	return info;
}

void op_image_store_sync(struct op_image_store *store, uint64_t queued_ns)
{
	op_worker_wait(store->quick_worker);
	wait_until(store->index_worker, queued_ns + PATIENCE_NS);
	OP_EACH (name, store->unsynced_logs) {
		OP_AUTO_CLOSE int fd = op_open_regular(store->session->images, *name, O_NOFOLLOW);

		fdatasync(fd);
	}
	if (__atomic_exchange_n(&store->has_new_images, false, __ATOMIC_ACQUIRE) ||
	    store->unsynced_logs.len)
		fsync(store->session->images);
	op_list_deinit(&store->unsynced_logs);
}

void op_image_store_settle(struct op_image_store *store)
{
	op_worker_wait(store->index_worker);
	wait_until(store->upkeep_worker, op_now_ns() + PATIENCE_NS);
}

void op_image_store_free(struct op_image_store *store)
{
	op_worker_finish(store->quick_worker);
	op_worker_finish(store->index_worker);
	op_worker_finish(store->upkeep_worker);
	remove_snapshots(store, UINT64_MAX);
	free(store->snapshots.at);
	op_upkeep_deinit(&store->upkeep);
	op_codec_deinit(&store->codec);
	op_list_deinit(&store->unsynced_logs);
	free(store);
}
