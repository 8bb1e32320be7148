#include "libmetrics/process/threads.h"

struct thread {
	uint64_t start_ns;
	uint64_t seen_ns; /* The time of its last record, or 0 once it is gone. */
	uint64_t counters[OP_TASK_COUNTERS];
};

void op_threads_count(struct op_threads *threads, const struct op_task_record *record,
		      uint64_t *used)
{
	struct thread *thread = op_map_get(&threads->by_key, record->thread_key);

	if (!thread)
		op_map_put(&threads->by_key, record->thread_key, thread = OP_NEW(struct thread));
	if (record->time_ns < thread->seen_ns)
		return;
	/* An exec by another thread than the main one gives that thread an earlier start. */
	if (!thread->seen_ns || record->thread_start_ns > thread->start_ns) {
		*thread = (struct thread){ .start_ns = record->thread_start_ns };
		used = record->thread_start_ns >= threads->new_since_ns ? used : NULL;
	}
	for (size_t i = 0; i < OP_TASK_COUNTERS; i++) {
		if (used && record->counters[i] > thread->counters[i])
			used[i] += record->counters[i] - thread->counters[i];
		thread->counters[i] = record->counters[i];
	}
	thread->seen_ns = record->event == OP_TASK_FREE ? 0 : record->time_ns;
}

static bool forget(void *thread, void *time_ns)
{
	bool is_gone = ((struct thread *)thread)->seen_ns <= *(uint64_t *)time_ns;

	if (is_gone)
		free(thread);
	return is_gone;
}

void op_threads_forget(struct op_threads *threads, uint64_t time_ns)
{
	op_map_sweep(&threads->by_key, forget, &time_ns);
}

void op_threads_deinit(struct op_threads *threads)
{
	op_map_destroy(&threads->by_key, free);
}
