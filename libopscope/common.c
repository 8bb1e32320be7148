/* Errors, plans and a thread's own counters. */
#include "libopscope/internal.h"

#include <errno.h>
#include <stdio.h>

unsigned own_forks;
static _Thread_local char last_error[512];
static pthread_mutex_t planning = PTHREAD_MUTEX_INITIALIZER;

const char *opscope_error(void)
{
	return last_error;
}

int own_result(struct op_error *err)
{
	if (!err)
		return 0;
	int code = err->errnum ? -err->errnum : -EINVAL;

	snprintf(last_error, sizeof last_error, "%s%s%s", err->message, err->remedy ? "; " : "",
		 err->remedy ? err->remedy : "");
	op_error_free(err);
	return code;
}

int own_missing(const char *what)
{
	return own_result(op_fail("%s is NULL", what));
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
	lock();
	op_plan_init(plan, false);
	struct op_error *err = op_plan_add_events(plan, events);

	unlock();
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
	/* In a child, something else may be mapped where the pages were. */
	OP_EACH (group, own->counters.groups)
		OP_EACH (member, group->members)
			member->page = own->forks == own_forks ? member->page : NULL;
	op_counters_close(&own->counters);
}

int opscope_num_counters(void)
{
	return (int)op_count_counters();
}
