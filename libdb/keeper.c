#include "libdb/keeper.h"

#include "libdb/retention.h"
#include "libutil/worker.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#define REFUSAL_HOLDS_NS (10 * OP_SECOND)

struct op_keeper {
	const struct op_session *session;
	const struct op_notes *notes;
	struct op_limits limits;
	struct op_worker *worker;
	unsigned waiters; /* atomic: those who want it to stop tidying */

	pthread_mutex_t tidying; /* for the directory, and for `damaged` */
	struct op_list damaged;

	pthread_mutex_t lock; /* for the rest */
	/* A count that has fallen to zero stays until the next census, which sees what took over.
	 */
	struct op_map pins;
	uint64_t added_bytes, free_bytes; /* since the last census, and after it */
	uint64_t segment_bytes;
	uint64_t woken_ns, refused_ns, refused_bytes;
	bool is_woken;
	char *problem;
};

static void unlock_at(struct op_keeper **keeper)
{
	pthread_mutex_unlock(&(*keeper)->lock);
}

/* Holds `lock` to the end of the scope. */
#define LOCK(keeper)                                                                               \
	OP_AUTO(unlock_at)                                                                         \
	__attribute__((unused)) struct op_keeper *locked_ =                                        \
		(pthread_mutex_lock(&(keeper)->lock), keeper)

static uint64_t key_of(const char *name)
{
	return op_hash_bytes(name, strlen(name));
}

void op_keeper_pin(struct op_keeper *keeper, const char *name)
{
	if (!keeper)
		return;
	LOCK(keeper);
	size_t *count = op_map_get(&keeper->pins, key_of(name));

	if (!count)
		op_map_put(&keeper->pins, key_of(name), count = OP_NEW(size_t));
	++*count;
}

void op_keeper_unpin(struct op_keeper *keeper, const char *name)
{
	if (!keeper)
		return;
	LOCK(keeper);
	--*(size_t *)op_map_get(&keeper->pins, key_of(name));
}

static bool is_pinned(void *context, const char *name, bool remove)
{
	struct op_keeper *keeper = context;
	LOCK(keeper);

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

/* Returns what has been added so far, all of which the census will see. */
static uint64_t begin_census(struct op_keeper *keeper)
{
	LOCK(keeper);
	op_map_sweep(&keeper->pins, drop_if_unpinned, NULL);
	return keeper->added_bytes;
}

static void remember_problem(struct op_keeper *keeper, struct op_error *err)
{
	OP_AUTO_FREE char *before = keeper->problem;

	keeper->problem = err ? op_format("cannot keep to the limits: %s", err->message) : NULL;
	if (err && !(before && !strcmp(before, keeper->problem)))
		op_note(keeper->notes, "warning: %s", keeper->problem);
	op_error_free(err);
}

/* With `tidying` held. */
static void tidy(struct op_keeper *keeper, uint64_t wanted_bytes)
{
	struct op_tidying tidying = { keeper->session, &keeper->limits,	 keeper->notes,
				      wanted_bytes,    &keeper->damaged, is_pinned,
				      must_stop,       keeper,		 .free_bytes = UINT64_MAX };
	uint64_t seen_bytes = begin_census(keeper);
	struct op_error *err = op_tidy(&tidying);

	malloc_trim(0);
	LOCK(keeper);
	remember_problem(keeper, err);
	if (tidying.free_bytes != UINT64_MAX) {
		keeper->added_bytes -= seen_bytes;
		keeper->free_bytes = tidying.free_bytes;
	}
}

static bool swap_woken(struct op_keeper *keeper, bool is_woken)
{
	LOCK(keeper);
	bool was_woken = keeper->is_woken;

	keeper->is_woken = is_woken;
	keeper->woken_ns = op_now_ns();
	return was_woken;
}

static void run_tidy(void *argument)
{
	struct op_keeper *keeper = argument;

	pthread_mutex_lock(&keeper->tidying);
	swap_woken(keeper, false);
	tidy(keeper, 0);
	pthread_mutex_unlock(&keeper->tidying);
}

void op_keeper_wake(struct op_keeper *keeper)
{
	if (keeper && !swap_woken(keeper, true))
		op_worker_add(keeper->worker, run_tidy, keeper);
}

static bool is_long(const struct op_keeper *keeper, uint64_t span_ns)
{
	return keeper->limits.age_ns && span_ns >= keeper->limits.age_ns / 8;
}

bool op_keeper_wants_seal(struct op_keeper *keeper, uint64_t age_ns)
{
	if (!keeper)
		return false;
	LOCK(keeper);
	return is_long(keeper, age_ns) ||
	       (keeper->limits.bytes && keeper->segment_bytes >= keeper->limits.bytes / 32);
}

void op_keeper_begin_segment(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	LOCK(keeper);
	keeper->segment_bytes = 0;
}

static bool is_due(struct op_keeper *keeper)
{
	LOCK(keeper);
	uint64_t idle_ns = op_now_ns() - keeper->woken_ns;

	return idle_ns >= (keeper->problem ? OP_MINUTE : OP_HOUR) || is_long(keeper, idle_ns);
}

void op_keeper_tick(struct op_keeper *keeper)
{
	if (keeper && is_due(keeper))
		op_keeper_wake(keeper);
}

void op_keeper_count(struct op_keeper *keeper, uint64_t added_bytes)
{
	if (!keeper)
		return;
	LOCK(keeper);
	keeper->added_bytes += added_bytes;
	keeper->segment_bytes += added_bytes;
}

static bool take_room(struct op_keeper *keeper, uint64_t bytes)
{
	LOCK(keeper);
	bool fits = keeper->added_bytes + bytes <= keeper->free_bytes;

	keeper->added_bytes += fits ? bytes : 0;
	keeper->segment_bytes += fits ? bytes : 0;
	return fits;
}

struct op_error *op_keeper_admit(struct op_keeper *keeper, uint64_t bytes)
{

	if (!keeper || !keeper->limits.bytes || take_room(keeper, bytes))
		return NULL;
	pthread_mutex_lock(&keeper->tidying);
	bool fits = take_room(keeper, bytes);

	if (!fits && (bytes < keeper->refused_bytes ||
		      op_now_ns() >= keeper->refused_ns + REFUSAL_HOLDS_NS)) {
		tidy(keeper, bytes);
		fits = take_room(keeper, bytes);
		keeper->refused_bytes = bytes;
		keeper->refused_ns = fits ? 0 : op_now_ns();
	}
	pthread_mutex_unlock(&keeper->tidying);
	return fits ? NULL : op_fail_as(ENOSPC, "there was no room for a copy under --max-size");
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

char *op_keeper_problem(struct op_keeper *keeper)
{
	if (!keeper)
		return NULL;
	LOCK(keeper);
	return op_strdup(keeper->problem);
}

struct op_keeper *op_keeper_start(const struct op_session *session, struct op_limits limits,
				  const struct op_notes *notes)
{
	struct op_keeper *keeper = OP_NEW(struct op_keeper);

	*keeper = (struct op_keeper){ session,
				      notes,
				      limits,
				      op_worker_start("op-keeper"),
				      .tidying = PTHREAD_MUTEX_INITIALIZER,
				      .lock = PTHREAD_MUTEX_INITIALIZER };
	op_keeper_wake(keeper);
	return keeper;
}

void op_keeper_stop(struct op_keeper *keeper)
{
	if (!keeper)
		return;
	__atomic_add_fetch(&keeper->waiters, 1, __ATOMIC_RELAXED);
	op_worker_finish(keeper->worker);
	op_map_destroy(&keeper->pins, free);
	op_list_deinit(&keeper->damaged);
	free(keeper->problem);
	free(keeper);
}
