/* Errors, plans and a thread's own counters. */
#include "libopscope/internal.h"

#include "libutil/clock.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

struct call {
	jmp_buf start;
	pthread_mutex_t *locks[2];
	size_t lock_count;
};

unsigned own_forks;
static _Thread_local char last_error[OWN_LONGEST_ERROR];
static _Thread_local struct call *current;
static pthread_mutex_t planning = PTHREAD_MUTEX_INITIALIZER;

const char *opscope_error(void)
{
	return last_error;
}

int own_refuse(int errnum, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(last_error, sizeof last_error, format, args);
	va_end(args);
	return -errnum;
}

static int result_of(struct op_error *err)
{
	if (!err)
		return 0;
	int code = err->errnum ? -err->errnum : -EINVAL;

	snprintf(last_error, sizeof last_error, "%s%s%s", err->message, err->remedy ? "; " : "",
		 err->remedy ? err->remedy : "");
	op_error_free(err);
	return code;
}

void own_lock(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	current->locks[current->lock_count++] = lock;
}

bool own_lock_soon(pthread_mutex_t *lock)
{
	for (int tries = 0; pthread_mutex_trylock(lock); tries++) {
		if (tries == 200)
			return false;
		op_sleep_ns(OP_MS);
	}
	current->locks[current->lock_count++] = lock;
	return true;
}

void own_unlock(void)
{
	pthread_mutex_unlock(current->locks[--current->lock_count]);
}

static void give_up(void)
{
	while (current->lock_count)
		own_unlock();
	longjmp(current->start, 1);
}

int own_call(struct op_error *(*work)(void *context), void *context)
{
	struct call call, *outer = current;
	int cancelling, code;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	call.lock_count = 0;
	current = &call;
	op_on_out_of_memory = give_up;
	if (setjmp(call.start))
		code = own_refuse(ENOMEM, "there is no memory left");
	else
		code = result_of(work(context));
	current = outer;
	op_on_out_of_memory = outer ? give_up : NULL;
	pthread_setcancelstate(cancelling, NULL);
	return code;
}

static void lock(void)
{
	pthread_mutex_lock(&planning);
}

static void unlock(void)
{
	pthread_mutex_unlock(&planning);
}

static void become_child(void)
{
	own_forks++;
	unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(lock, unlock, become_child);
}

struct op_error *own_make_plan(struct op_plan *plan, const char *events)
{
	own_lock(&planning);
	op_plan_init(plan, false);
	struct op_error *err = op_plan_add_events(plan, events);

	own_unlock();
	return err;
}

struct op_error *own_counters_open(struct own_counters *own, const struct op_plan *plan)
{
	own->thread = pthread_self();
	own->forks = own_forks;
	return op_counters_open(&own->counters, plan,
				&(struct op_counting){ .cpu = -1, .is_for_self = true });
}

void own_counters_close(struct own_counters *own)
{
	int cancelling;

	/* In a child, something else may be mapped where the pages were. */
	OP_EACH (group, own->counters.groups)
		OP_EACH (member, group->members)
			member->page = own->forks == own_forks ? member->page : NULL;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	op_counters_close(&own->counters);
	pthread_setcancelstate(cancelling, NULL);
}

static struct op_error *count_counters(void *count)
{
	*(int *)count = (int)op_count_counters();
	return NULL;
}

int opscope_num_counters(void)
{
	int count = 0, code = own_call(count_counters, &count);

	return code ? code : count;
}
