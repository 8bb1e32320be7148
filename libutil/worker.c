#include "libutil/worker.h"

#include "libutil/clock.h"

#include <pthread.h>
#include <signal.h>

struct entry {
	void (*run)(void *job);
	void *job;
	struct entry *next;
};

struct op_worker {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_work, has_run;
	uint64_t added, finished;
	struct entry *first, *last; /* `first` stays in the queue while it runs */
	bool finishing;
};

static void *work(void *argument)
{
	struct op_worker *worker = argument;

	pthread_mutex_lock(&worker->lock);
	while (worker->first || !worker->finishing) {
		struct entry *entry = worker->first;

		if (!entry) {
			pthread_cond_wait(&worker->has_work, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		entry->run(entry->job);
		pthread_mutex_lock(&worker->lock);
		worker->first = entry->next;
		free(entry);
		worker->finished++;
		pthread_cond_broadcast(&worker->has_run);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

struct op_worker *op_worker_start(const char *thread_name)
{
	struct op_worker *worker = OP_NEW(struct op_worker);
	sigset_t all, before;

	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->has_work, NULL);
	pthread_cond_init(&worker->has_run, NULL);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&worker->thread, NULL, work, worker))
		abort();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setname_np(worker->thread, thread_name);
	return worker;
}

uint64_t op_worker_add(struct op_worker *worker, void (*run)(void *job), void *job)
{
	struct entry *entry = OP_NEW(struct entry);

	*entry = (struct entry){ run, job, NULL };
	pthread_mutex_lock(&worker->lock);
	if (worker->first)
		worker->last->next = entry;
	else
		worker->first = entry;
	worker->last = entry;
	uint64_t ticket = ++worker->added;

	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->has_work);
	return ticket;
}

bool op_worker_await(struct op_worker *worker, uint64_t ticket, uint64_t timeout_ns)
{
	uint64_t end_ns = op_now_ns() + timeout_ns;
	struct timespec end = { (time_t)(end_ns / OP_SECOND), (long)(end_ns % OP_SECOND) };

	pthread_mutex_lock(&worker->lock);
	while (worker->finished < ticket &&
	       !pthread_cond_clockwait(&worker->has_run, &worker->lock, CLOCK_MONOTONIC, &end))
		;
	bool has_run = worker->finished >= ticket;

	pthread_mutex_unlock(&worker->lock);
	return has_run;
}

uint64_t op_worker_backlog(struct op_worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	uint64_t backlog = worker->added - worker->finished;

	pthread_mutex_unlock(&worker->lock);
	return backlog;
}

void op_worker_wait(struct op_worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	for (uint64_t added = worker->added; worker->finished < added;)
		pthread_cond_wait(&worker->has_run, &worker->lock);
	pthread_mutex_unlock(&worker->lock);
}

void op_worker_finish(struct op_worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->finishing = true;
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->has_work);
	pthread_join(worker->thread, NULL);
	free(worker);
}
