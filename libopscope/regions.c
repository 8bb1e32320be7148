#include "libopscope/regions.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_EVENTS "task-clock,cycles,instructions"
#define MOST_DEPTH 128
#define MOST_REGIONS 10000 /* in a thread */

static struct {
	pthread_once_t once;
	pthread_key_t key;
	char *path; /* NULL if no summary is wanted */
	struct op_plan plan;
	struct op_error *failure;
	int first_pid;
	pthread_mutex_t lock; /* for the list */
	struct thread *threads, **end;
} state = { .once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER };

/* A thread's regions outlive it, for the summary. */
static void end_thread(void *thread)
{
	own_counters_close(&((struct thread *)thread)->own);
}

static void forget_parent(void)
{
	struct thread *own = pthread_getspecific(state.key);

	if (own) {
		own->own.forks = own_forks - 1;
		end_thread(own);
	}
	pthread_setspecific(state.key, NULL);
	pthread_mutex_init(&state.lock, NULL);
	state.threads = NULL;
	state.end = &state.threads;
}

static char *output_path(void)
{
	const char *pid = strstr(state.path, "%p");

	return pid ? op_format("%.*s%d%s", (int)(pid - state.path), state.path, getpid(), pid + 2)
		   : op_strdup(state.path);
}

static void set_up(void)
{
	const char *path = secure_getenv("OPSCOPE_OUTPUT"),
		   *events = secure_getenv("OPSCOPE_EVENTS");

	if (!path || !*path)
		return;
	state.path = *path == '/' ? op_strdup(path) : op_absolute_path(path);
	state.first_pid = getpid();
	state.end = &state.threads;
	pthread_key_create(&state.key, end_thread);
	pthread_atfork(NULL, NULL, forget_parent);
	state.failure =
		op_wrap(own_make_plan(&state.plan, events && *events ? events : DEFAULT_EVENTS),
			"OPSCOPE_EVENTS");

	/* There will be nobody to tell at the end. */
	OP_AUTO_FREE char *file = output_path();
	OP_AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);

	if (fd < 0 && !state.failure)
		state.failure = op_fail_errno("OPSCOPE_OUTPUT: cannot write %s", file);
}

/* `*out` stays NULL if no summary is wanted. */
static struct op_error *own_thread(struct thread **out)
{
	pthread_once(&state.once, set_up);
	if (state.failure)
		return op_fail_as(state.failure->errnum, "%s", state.failure->message);
	*out = state.path ? pthread_getspecific(state.key) : NULL;
	if (*out || !state.path)
		return NULL;
	struct own_counters own;

	OP_TRY(own_counters_open(&own, &state.plan));
	op_counters_enable(&own.counters, true);
	struct thread *thread = *out = OP_NEW(struct thread);

	*thread = (struct thread){ PTHREAD_MUTEX_INITIALIZER, NULL, gettid(), own,
				   .current = &thread->root };
	pthread_setspecific(state.key, thread);
	pthread_mutex_lock(&state.lock);
	*state.end = thread;
	state.end = &thread->next;
	pthread_mutex_unlock(&state.lock);
	return NULL;
}

static struct op_error *enter(struct thread *thread, const char *name)
{
	struct region **place = &thread->current->first_child;
	size_t events = state.plan.events.len;

	while (*place && strcmp((*place)->name, name) != 0)
		place = &(*place)->next;
	if (thread->depth == MOST_DEPTH || (!*place && thread->region_count == MOST_REGIONS))
		return op_fail_as(ENOSPC, "a thread may have %d regions, nested up to %d deep",
				  MOST_REGIONS, MOST_DEPTH);
	if (!*place) {
		*place = OP_NEW(struct region);
		**place = (struct region){ op_strdup(name), thread->current,
					   .total = op_alloc(events, sizeof(struct op_count)),
					   .begun = op_alloc(events, sizeof(struct op_count)) };
		thread->region_count++;
	}
	(*place)->begun_ns = op_now_ns();
	if (!own_counters_read(&thread->own, (*place)->begun))
		return op_fail_errno("cannot read the counters");
	thread->current = *place;
	thread->depth++;
	return NULL;
}

static struct op_error *leave(struct thread *thread, const char *name)
{
	struct region *region = thread->current;
	struct op_count now[OP_MOST_COUNTED];

	if (!own_counters_read(&thread->own, now))
		return op_fail_errno("cannot read the counters");
	if (!region->parent)
		return op_fail("the region '%s' has not begun in this thread", name);
	if (strcmp(region->name, name) != 0)
		return op_fail("the region '%s' must end before '%s'", region->name, name);
	region->real_ns += op_now_ns() - region->begun_ns;
	region->calls++;
	for (size_t i = 0; i < state.plan.events.len; i++)
		op_count_add(&region->total[i], op_count_since(now[i], region->begun[i]));
	thread->current = region->parent;
	thread->depth--;
	return NULL;
}

static int step(struct op_error *(*move)(struct thread *thread, const char *name), const char *name)
{
	struct thread *thread = NULL;
	struct op_error *err = name ? own_thread(&thread) : op_fail("the region's name is NULL");

	if (!err && thread) {
		pthread_mutex_lock(&thread->lock);
		err = move(thread, name);
		pthread_mutex_unlock(&thread->lock);
	}
	return own_result(err);
}

int opscope_region_begin(const char *name)
{
	return step(enter, name);
}

int opscope_region_end(const char *name)
{
	return step(leave, name);
}

/* A forked child would overwrite its parent's file, unless each has a name of its own. */
__attribute__((destructor)) static void at_exit(void)
{
	if (!state.path ||
	    (getpid() != state.first_pid && (!state.threads || !strstr(state.path, "%p"))))
		return;
	OP_AUTO_FREE char *path = output_path();
	FILE *out = fopen(path, "we");

	if (!out)
		return;
	pthread_mutex_lock(&state.lock);
	write_summary(out, &state.plan, state.threads,
		      state.failure ? state.failure->message : NULL);
	pthread_mutex_unlock(&state.lock);
	fclose(out);
}
