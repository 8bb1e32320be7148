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
	/* What is wrong with the output file if `code` is set, or else with the events; or "". */
	char problem[OWN_LONGEST_ERROR];
	int code, first_pid;
	pthread_mutex_t lock; /* for the list, and for opening and closing counters */
	struct thread *threads, **end;
} state = { .once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER };

static void lock_list(void)
{
	pthread_mutex_lock(&state.lock);
}

static void unlock_list(void)
{
	pthread_mutex_unlock(&state.lock);
}

/* A thread's regions outlive it, for the summary. */
static void end_thread(void *thread)
{
	lock_list();
	own_counters_close(&((struct thread *)thread)->own);
	unlock_list();
}

static void forget_parent(void)
{
	state.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (struct thread *thread = state.threads; thread; thread = thread->next) {
		thread->own.forks = own_forks - 1;
		end_thread(thread);
	}
	pthread_setspecific(state.key, NULL);
	state.threads = NULL;
	state.end = &state.threads;
}

__attribute__((constructor)) static void at_start(void)
{
	state.first_pid = getpid();
}

static char *output_path(void)
{
	const char *pid = strstr(state.path, "%p");

	if (pid)
		return op_format("%.*s%d%s", (int)(pid - state.path), state.path, getpid(),
				 pid + 2);
	return getpid() == state.first_pid ? op_strdup(state.path)
					   : op_format("%s.%d", state.path, getpid());
}

static struct op_error *make_plan(void *plan)
{
	const char *events = secure_getenv("OPSCOPE_EVENTS");

	return op_wrap(own_make_plan(plan, events && *events ? events : DEFAULT_EVENTS),
		       "OPSCOPE_EVENTS");
}

/* Checks now that the file can be written, because an error at exit could not be reported. */
static struct op_error *try_file(void *path)
{
	state.path = *(char *)path == '/' ? op_strdup(path) : op_absolute_path(path);
	OP_AUTO_FREE char *file = output_path();
	OP_AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);

	return fd < 0 ? op_fail_errno("OPSCOPE_OUTPUT: cannot write %s", file) : NULL;
}

static void set_up(void)
{
	char *path = secure_getenv("OPSCOPE_OUTPUT");

	if (!path || !*path)
		return;
	state.end = &state.threads;
	pthread_key_create(&state.key, end_thread);
	pthread_atfork(lock_list, unlock_list, forget_parent);
	state.code = own_call(try_file, path);
	if (!state.code && !own_call(make_plan, &state.plan))
		return;
	snprintf(state.problem, sizeof state.problem, "%s", opscope_error());
	op_plan_deinit(&state.plan);
	state.plan = (struct op_plan){ .may_count_kernel = state.plan.may_count_kernel };
}

static struct op_error *add_thread(void)
{
	struct thread *thread = OP_NEW(struct thread);

	*thread = (struct thread){ PTHREAD_MUTEX_INITIALIZER, NULL, gettid(),
				   .current = &thread->root };
	own_lock(&state.lock);
	struct op_error *err = own_counters_open(&thread->own, &state.plan);

	if (err) {
		free(thread);
	} else {
		op_counters_enable(&thread->own.counters, true);
		pthread_setspecific(state.key, thread);
		*state.end = thread;
		state.end = &thread->next;
	}
	own_unlock();
	return err;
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
		struct region fresh = { op_strdup(name), thread->current,
					.total = op_alloc(events, sizeof(struct op_count)),
					.begun = op_alloc(events, sizeof(struct op_count)) };

		*place = op_memdup(&fresh, sizeof fresh);
		thread->region_count++;
	}
	(*place)->begun_ns = op_now_ns();
	if (!own_counters_read(&thread->own, (*place)->begun))
		return op_fail_errno("cannot read the counters");
	(*place)->is_open = true;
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
	region->is_open = false;
	for (size_t i = 0; i < state.plan.events.len; i++)
		op_count_add(&region->total[i], op_count_since(now[i], region->begun[i]));
	thread->current = region->parent;
	thread->depth--;
	return NULL;
}

struct step {
	struct op_error *(*move)(struct thread *thread, const char *name);
	const char *name;
};

static struct op_error *take_step(void *context)
{
	const struct step *step = context;

	if (!pthread_getspecific(state.key))
		OP_TRY(add_thread());
	struct thread *thread = pthread_getspecific(state.key);

	if (!thread)
		op_out_of_memory();
	own_lock(&thread->lock);
	struct op_error *err = step->move(thread, step->name);

	own_unlock();
	return err;
}

static int step(struct op_error *(*move)(struct thread *thread, const char *name), const char *name)
{
	if (!name)
		return own_refuse(EINVAL, "the region's name is NULL");
	op_notebook_write(&own_notebook, move == enter ? OP_NOTE_BEGIN : OP_NOTE_END, name);
	pthread_once(&state.once, set_up);
	if (state.code)
		return own_refuse(-state.code, "%s", state.problem);
	return state.path ? own_call(take_step, &(struct step){ move, name }) : 0;
}

int opscope_region_begin(const char *name)
{
	return step(enter, name);
}

int opscope_region_end(const char *name)
{
	return step(leave, name);
}

static struct op_error *write_file(void *unused)
{
	OP_AUTO_FREE char *path = output_path();
	FILE *out = fopen(path, "we");

	if (!out)
		return unused;
	bool is_locked = own_lock_soon(&state.lock);

	write_summary(out, &state.plan, state.threads, *state.problem ? state.problem : NULL);
	if (is_locked)
		own_unlock();
	fclose(out);
	return NULL;
}

/* Programs do call exit() from a signal handler, so this may not wait for a lock. */
__attribute__((destructor)) static void at_exit(void)
{
	if (state.path && !state.code && (getpid() == state.first_pid || state.threads))
		own_call(write_file, NULL);
}
