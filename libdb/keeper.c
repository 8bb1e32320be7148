#include "libdb/keeper.h"

#include "libutil/lock.h"
#include "libutil/map.h"
#include "libutil/worker.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

/* After a copy is refused, no pass is run for one as large until this time has gone by. */
#define REFUSAL_HOLDS_NS (10 * OP_SECOND)
/* A copy that must evict others, or a barred user, asks for a pass at most this often. */
#define REQUEST_INTERVAL_NS OP_MINUTE
#define LONGEST_WAIT_SECONDS 2
#define LARGE_COPY_BYTES (64 * OP_KIB) /* A smaller write is likely a piece of a JIT's map. */

struct op_keeper {
	const struct op_session *session;
	const struct op_notes *notes;
	op_tidier *tidy;
	struct op_worker *worker;
	struct op_ledger *ledger;
	unsigned waiters; /* How many threads want the pass to stop. It is atomic. */

	pthread_mutex_t tidying; /* Guards the directory and `damaged`. */
	struct op_list damaged;
	uint64_t held_bytes; /* See `struct op_tidying`. Only the keeper's thread uses it. */

	pthread_mutex_t lock;	 /* Guards all the members below. */
	struct op_limits limits; /* A change takes `tidying` too, so a pass reads it freely. */
	/*
	 * A count of pins for each name's hash. A count of zero still protects its file until the
	 * next pass begins, whose census sees the samples that now refer to the file.
	 */
	struct op_map pins;
	uint64_t added_bytes;	/* Written since the last census. */
	uint64_t free_bytes;	/* The room that the last pass left. */
	uint64_t segment_bytes; /* Written since the open segment began. */
	/*
	 * How many more early seals could free room. The recorder unpins its copies over a few
	 * seals, so a refused copy is worth that many.
	 */
	unsigned useful_seals;
	bool has_refused;  /* A copy was refused that might fit after a seal. */
	uint64_t woken_ns; /* When a pass was last asked for. */
	/* When a pass last made too little room, and the size that was asked for. */
	uint64_t refused_ns, refused_bytes;
	uint64_t wanted_bytes; /* The room that the next pass should make. */
	uint32_t wanted_by;
	struct op_copy_request wanted_copy;
	uint64_t next_request_ns; /* A refused copy asks for no pass before this time. */
	/* These are the results of the last pass; see `struct op_tidying`. */
	uint64_t limit_bytes, free_cache_bytes;
	struct op_uids barred;
	bool has_cache, has_unindexed_copies;
	bool was_disk_short; /* At the last tick, the disk had less free than keep-free. */
	uint64_t passes_begun, passes_ended;
	pthread_cond_t has_ended; /* It is signalled at the end of each pass. */
	bool is_woken;		  /* A pass is queued, and has not begun. */
	bool is_slow;		  /* A wait for the current pass has timed out. */
	char *problem;		  /* Why the last pass failed, or NULL. */
};

static struct op_limits limits_of(struct op_keeper *keeper)
{
	OP_LOCK(&keeper->lock);
	return keeper->limits;
}

/* A suffix is left out, so that a copy and its index share their pins. */
static uint64_t key_of(const char *name)
{
	return op_hash_bytes(name, *name == '.' ? strlen(name) : strcspn(name, "."));
}

void op_keeper_pin(struct op_keeper *keeper, const char *name)
{
	if (!keeper)
		return;
	OP_LOCK(&keeper->lock);
	size_t *count = op_map_get(&keeper->pins, key_of(name));

	if (!count)
		op_map_put(&keeper->pins, key_of(name), count = OP_NEW(size_t));
	++*count;
}

void op_keeper_unpin(struct op_keeper *keeper, const char *name)
{
	if (!keeper)
		return;
	OP_LOCK(&keeper->lock);
	--*(size_t *)op_map_get(&keeper->pins, key_of(name));
}

static bool is_pinned(void *context, const char *name, bool remove)
{
	struct op_keeper *keeper = context;
	OP_LOCK(&keeper->lock);

	return op_map_get(&keeper->pins, key_of(name)) ||
	       (remove && unlinkat(keeper->session->images, name, 0) && errno != ENOENT);
}

static bool drop_if_unpinned(void *count, void *unused)
{
	(void)unused;
	if (*(size_t *)count)
		return false;
	free(count);
	return true;
}

static bool must_stop(void *keeper)
{
	return __atomic_load_n(&((struct op_keeper *)keeper)->waiters, __ATOMIC_RELAXED);
}

/* Returns how many bytes have been added so far, all of which the pass's census will see. */
static uint64_t begin_pass(struct op_keeper *keeper, struct op_tidying *tidying)
{
	OP_LOCK(&keeper->lock);
	op_map_sweep(&keeper->pins, drop_if_unpinned, NULL);
	tidying->wanted_bytes = keeper->wanted_bytes;
	tidying->wanted_by = keeper->wanted_by;
	tidying->wanted_copy = keeper->wanted_copy;
	tidying->ledger = keeper->ledger;
	tidying->held_bytes = keeper->held_bytes;
	keeper->wanted_copy.worth = 0;
	keeper->wanted_bytes = keeper->wanted_by = 0;
	keeper->is_woken = false;
	keeper->passes_begun++;
	return keeper->added_bytes;
}

/* Takes over a pass's error, and logs it unless the pass before failed in the same way. */
static void remember_problem(struct op_keeper *keeper, struct op_error *err)
{
	OP_AUTO_FREE char *before = keeper->problem;

	keeper->problem = err ? op_format("cannot keep to the limits: %s", err->message) : NULL;
	if (err && !(before && !strcmp(before, keeper->problem)))
		op_note(keeper->notes, "warning: %s", keeper->problem);
	op_error_free(err);
}

static void run_pass(void *argument)
{
	struct op_keeper *keeper = argument;
	struct op_tidying tidying = {
		keeper->session,	 &keeper->limits, keeper->notes, 0,
		&keeper->damaged,	 is_pinned,	  must_stop,	 keeper,
		.free_bytes = UINT64_MAX
	};

	pthread_mutex_lock(&keeper->tidying);
	uint64_t seen_bytes = begin_pass(keeper, &tidying);
	uint64_t wanted_copy_bytes = tidying.wanted_copy.worth > 0 ? tidying.wanted_copy.bytes : 0;
	struct op_error *err = keeper->tidy(&tidying);

	keeper->held_bytes = tidying.held_bytes;
	op_ledger_save(keeper->ledger, keeper->session->images);
	pthread_mutex_unlock(&keeper->tidying);
	malloc_trim(0);
	OP_LOCK(&keeper->lock);
	remember_problem(keeper, err);
	if (tidying.free_bytes != UINT64_MAX) {
		keeper->added_bytes -= OP_MIN(keeper->added_bytes, seen_bytes);
		keeper->free_bytes = tidying.free_bytes;
		keeper->free_cache_bytes = tidying.free_cache_bytes;
		keeper->limit_bytes = tidying.limit_bytes;
		keeper->has_cache = tidying.has_cache;
		keeper->has_unindexed_copies = tidying.has_unindexed_copies;
		OP_EACH (uid, tidying.barred)
			if (!op_uids_have(&keeper->barred, *uid))
				op_note(keeper->notes,
					"warning: room is short, and the names of user %u take the "
					"most, "
					"so that user's new binaries and JIT code go unnamed",
					*uid);
		free(keeper->barred.at);
		keeper->barred = tidying.barred;
		tidying.barred.at = NULL;
		if (wanted_copy_bytes && wanted_copy_bytes <= tidying.free_cache_bytes)
			keeper->next_request_ns = 0;
	}
	free(tidying.barred.at);
	keeper->passes_ended++;
	keeper->is_slow = false;
	pthread_cond_broadcast(&keeper->has_ended);
}

/* Queues a pass unless one is queued. The caller holds `lock`. */
static void wake(struct op_keeper *keeper)
{
	if (!keeper->is_woken)
		op_worker_add(keeper->worker, run_pass, keeper);
	keeper->is_woken = true;
	keeper->woken_ns = op_now_ns();
}

void op_keeper_wake(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	OP_LOCK(&keeper->lock);
	wake(keeper);
}

void op_keeper_wait(struct op_keeper *keeper)
{
	if (keeper)
		op_worker_wait(keeper->worker);
}

/* Whether the span is at least an eighth of the limit on age. */
static bool is_long(const struct op_keeper *keeper, uint64_t span_ns)
{
	return keeper->limits.age_ns && span_ns >= keeper->limits.age_ns / 8;
}

bool op_keeper_wants_seal(struct op_keeper *keeper, uint64_t age_ns)
{
	if (!keeper)
		return false;
	OP_LOCK(&keeper->lock);
	return is_long(keeper, age_ns) || (keeper->has_refused && keeper->useful_seals) ||
	       (keeper->limit_bytes && keeper->segment_bytes >= keeper->limit_bytes / 32);
}

void op_keeper_begin_segment(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	OP_LOCK(&keeper->lock);
	keeper->segment_bytes = 0;
	keeper->refused_ns = 0; /* A seal unpins copies, so it is worth asking for room again. */
	keeper->useful_seals -= keeper->useful_seals > 0;
	keeper->has_refused &= keeper->useful_seals > 0;
}

void op_keeper_tick(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	struct op_disk disk = op_disk_measure(keeper->session->dir, limits_of(keeper).keep_free);
	bool is_short = disk.free < disk.keep_free;
	OP_LOCK(&keeper->lock);
	uint64_t idle_ns = op_now_ns() - keeper->woken_ns;

	if (idle_ns >= (keeper->problem || keeper->has_unindexed_copies ? OP_MINUTE : OP_HOUR) ||
	    is_long(keeper, idle_ns) || is_short != keeper->was_disk_short ||
	    (is_short && keeper->has_cache && idle_ns >= REFUSAL_HOLDS_NS))
		wake(keeper);
	keeper->was_disk_short = is_short;
}

void op_keeper_count(struct op_keeper *keeper, uint64_t added_bytes)
{
	if (!keeper)
		return;
	OP_LOCK(&keeper->lock);
	keeper->added_bytes += added_bytes;
	keeper->segment_bytes += added_bytes;
}

/* Whether `bytes` more fit in `room`, beside what was added since the last census. */
static bool fits(const struct op_keeper *keeper, uint64_t bytes, uint64_t room)
{
	return keeper->added_bytes + bytes <= room;
}

/*
 * The caller holds `lock`. This asks for a pass, and waits until that has ended or `bytes` fit in
 * `*room`. Windows queue up behind the caller, so it does not wait for a long pass.
 */
static void await_room(struct op_keeper *keeper, uint64_t bytes, const uint64_t *room)
{
	uint64_t pass = keeper->passes_begun + 1;
	struct timespec end;

	clock_gettime(CLOCK_MONOTONIC, &end);
	end.tv_sec += LONGEST_WAIT_SECONDS;
	wake(keeper);
	while (!fits(keeper, bytes, *room) && keeper->passes_ended < pass && !keeper->is_slow)
		if (pthread_cond_timedwait(&keeper->has_ended, &keeper->lock, &end))
			keeper->is_slow = true;
}

static void ask_for_room(struct op_keeper *keeper, uint32_t owner_uid, uint64_t bytes)
{
	if (bytes >= keeper->wanted_bytes) {
		keeper->wanted_bytes = bytes;
		keeper->wanted_by = owner_uid;
	}
	await_room(keeper, bytes, &keeper->free_bytes);
	if (op_uids_have(&keeper->barred, owner_uid))
		return; /* That says nothing of the room for others. */
	keeper->refused_bytes = bytes;
	keeper->refused_ns =
		keeper->is_slow || fits(keeper, bytes, keeper->free_bytes) ? 0 : op_now_ns();
}

static struct op_error *check_bar(struct op_keeper *keeper, uint32_t owner_uid)
{
	if (!op_uids_have(&keeper->barred, owner_uid))
		return NULL;
	if (op_now_ns() >= keeper->woken_ns + REQUEST_INTERVAL_NS)
		wake(keeper);
	return op_fail_as(ENOSPC, "its names were not kept, because " OP_OVER_FAIR_SHARE);
}

static bool is_unlimited(struct op_keeper *keeper)
{
	return !keeper || !(limits_of(keeper).bytes || limits_of(keeper).keep_free.most_bytes);
}

struct op_error *op_keeper_admit(struct op_keeper *keeper, uint32_t owner_uid, uint64_t bytes)
{
	if (is_unlimited(keeper))
		return NULL;
	OP_LOCK(&keeper->lock);
	OP_TRY(check_bar(keeper, owner_uid));
	if (!fits(keeper, bytes, keeper->free_bytes) &&
	    (bytes < keeper->refused_bytes || op_now_ns() >= keeper->refused_ns + REFUSAL_HOLDS_NS))
		ask_for_room(keeper, owner_uid, bytes);
	OP_TRY(check_bar(keeper, owner_uid));
	uint64_t limit = keeper->limit_bytes ? keeper->limit_bytes : OP_GIB;
	/* While the keeper is behind with its work, or cannot do it, names matter more. */
	uint64_t credit = keeper->is_slow || keeper->problem ? limit / 4 : 0;

	if (keeper->limit_bytes || !keeper->passes_ended || keeper->problem)
		if (!fits(keeper, bytes, keeper->free_bytes + credit)) {
			keeper->has_refused |= bytes < limit / 2;
			return op_fail_as(
				ENOSPC, "%s",
				keeper->problem ? keeper->problem
				: limit == keeper->limits.bytes
					? "there was no room for its names under --max-size"
					: "there was no room for its names under --keep-free");
		}
	keeper->useful_seals = bytes >= LARGE_COPY_BYTES ? 3 : keeper->useful_seals;
	keeper->added_bytes += bytes;
	keeper->segment_bytes += bytes;
	return NULL;
}

/* Reserves `bytes` of `room`, unless the disk is down to keep-free. The caller holds `lock`. */
static struct op_error *take_spare(struct op_keeper *keeper, uint64_t bytes, uint64_t room,
				   struct op_disk disk)
{
	if (bytes > op_disk_room(disk) || !fits(keeper, bytes, room))
		return op_fail_as(ENOSPC, "there was no room for a copy");
	keeper->added_bytes += bytes;
	keeper->has_cache = true;
	return NULL;
}

struct op_error *op_keeper_admit_copy(struct op_keeper *keeper,
				      const struct op_copy_request *request)
{
	if (is_unlimited(keeper))
		return NULL;
	struct op_disk disk = op_disk_measure(keeper->session->dir, limits_of(keeper).keep_free);
	OP_LOCK(&keeper->lock);
	uint64_t now_ns = op_now_ns();
	bool lacks_room = !fits(keeper, request->bytes, keeper->free_cache_bytes);

	if (lacks_room && request->may_wait &&
	    (!keeper->passes_ended || now_ns >= keeper->woken_ns + REFUSAL_HOLDS_NS)) {
		await_room(keeper, request->bytes, &keeper->free_cache_bytes);
	} else if (lacks_room && request->worth > 0 && now_ns >= keeper->next_request_ns &&
		   request->bytes < keeper->limit_bytes) {
		keeper->wanted_copy = *request;
		keeper->next_request_ns = now_ns + REQUEST_INTERVAL_NS;
		wake(keeper);
	}
	/* A first pass that is slow must not cost a one-off recording its copies. */
	return take_spare(keeper, request->bytes,
			  keeper->passes_ended || !request->may_wait ? keeper->free_cache_bytes
			  : keeper->limit_bytes			     ? keeper->limit_bytes / 4
								     : UINT64_MAX,
			  disk);
}

struct op_error *op_keeper_lend(struct op_keeper *keeper, uint64_t bytes)
{
	if (is_unlimited(keeper))
		return NULL;
	struct op_disk disk = op_disk_measure(keeper->session->dir, limits_of(keeper).keep_free);
	OP_LOCK(&keeper->lock);

	return take_spare(keeper, bytes, keeper->free_bytes / 2, disk);
}

void op_keeper_refund(struct op_keeper *keeper, uint64_t bytes)
{
	if (!keeper)
		return;
	OP_LOCK(&keeper->lock);
	keeper->added_bytes -= OP_MIN(keeper->added_bytes, bytes);
}

bool op_keeper_earns_copies(struct op_keeper *keeper)
{
	return keeper && limits_of(keeper).earns_copies;
}

struct op_ledger *op_keeper_ledger(const struct op_keeper *keeper)
{
	return keeper ? keeper->ledger : NULL;
}

const struct op_notes *op_keeper_notes(const struct op_keeper *keeper)
{
	return keeper ? keeper->notes : NULL;
}

void op_keeper_hold(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	__atomic_add_fetch(&keeper->waiters, 1, __ATOMIC_RELAXED);
	pthread_mutex_lock(&keeper->tidying);
	__atomic_sub_fetch(&keeper->waiters, 1, __ATOMIC_RELAXED);
}

void op_keeper_release(struct op_keeper *keeper)
{
	if (keeper)
		pthread_mutex_unlock(&keeper->tidying);
	op_keeper_wake(keeper);
}

void op_keeper_set_limits(struct op_keeper *keeper, struct op_limits limits)
{
	if (!keeper)
		return;
	op_keeper_hold(keeper);
	pthread_mutex_lock(&keeper->lock);
	keeper->limits = limits;
	pthread_mutex_unlock(&keeper->lock);
	op_keeper_release(keeper);
}

char *op_keeper_problem(struct op_keeper *keeper)
{
	if (!keeper)
		return NULL;
	OP_LOCK(&keeper->lock);
	if (!keeper->problem && keeper->has_unindexed_copies)
		return op_strdup("some copies of binaries cannot be evicted yet, because their "
				 "names could not be indexed; the log says why");
	return op_strdup(keeper->problem);
}

struct op_keeper *op_keeper_start(const struct op_session *session, struct op_limits limits,
				  op_tidier *tidy, const struct op_notes *notes)
{
	struct op_keeper *keeper = OP_NEW(struct op_keeper);

	*keeper = (struct op_keeper){ session,
				      notes,
				      tidy,
				      op_worker_start("op-keeper"),
				      op_ledger_load(session->images),
				      .limits = limits,
				      .limit_bytes = limits.bytes,
				      .tidying = PTHREAD_MUTEX_INITIALIZER,
				      .lock = PTHREAD_MUTEX_INITIALIZER };
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&keeper->has_ended, &monotonic);
	op_keeper_wake(keeper);
	return keeper;
}

void op_keeper_stop(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	__atomic_add_fetch(&keeper->waiters, 1, __ATOMIC_RELAXED);
	op_worker_finish(keeper->worker);
	op_ledger_save(keeper->ledger, keeper->session->images);
	op_ledger_free(keeper->ledger);
	op_map_destroy(&keeper->pins, free);
	op_list_deinit(&keeper->damaged);
	free(keeper->barred.at);
	free(keeper->problem);
	free(keeper);
}
