#include "libmetrics/common/sweep.h"

#include <errno.h>

enum { ASKED, CLAIMED, ABANDONED };

struct op_sweep *op_sweep_new(uint64_t segment)
{
	struct op_sweep *sweep = OP_NEW(struct op_sweep);

	sweep->segment = segment;
	sem_init(&sweep->done, 0, 0);
	return sweep;
}

void op_sweep_free(struct op_sweep *sweep)
{
	if (!sweep)
		return;
	free(sweep->sampled.at);
	op_metrics_deinit(&sweep->metrics);
	free(sweep->fresh.at);
	op_strings_deinit(&sweep->strings);
	sem_destroy(&sweep->done);
	free(sweep);
}

/* The source and the store race to leave the first state, and exactly one of them does. */
static bool move_to(struct op_sweep *sweep, int state)
{
	return __atomic_compare_exchange_n(&sweep->state, &(int){ ASKED }, state, false,
					   __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

bool op_sweep_claim(struct op_sweep *sweep)
{
	if (move_to(sweep, CLAIMED))
		return true;
	op_sweep_free(sweep);
	return false;
}

void op_sweep_finish(struct op_sweep *sweep)
{
	sem_post(&sweep->done);
}

bool op_sweep_await(struct op_sweep *sweep, uint64_t until_ns)
{
	struct timespec until = { (time_t)(until_ns / OP_SECOND), (long)(until_ns % OP_SECOND) };

	if (!sem_clockwait(&sweep->done, CLOCK_MONOTONIC, &until))
		return true;
	if (move_to(sweep, ABANDONED))
		return false;
	while (sem_wait(&sweep->done) && errno == EINTR)
		;
	return true;
}

struct op_subject *op_sweep_subject(struct op_sweep *sweep, enum op_subject_kind kind,
				    uint32_t number, const char *name)
{
	return op_metrics_subject(
		&sweep->metrics,
		(struct op_subject_key){ name ? op_strings_add(&sweep->strings, name) : NULL, kind,
					 number });
}

void op_sweep_add_process(struct op_sweep *sweep, const struct op_process_info *process)
{
	struct op_process_info copy = *process;
	const char **texts[] = { &copy.name,   &copy.command_line, &copy.user,
				 &copy.cgroup, &copy.container,	   &copy.job };

	for (size_t i = 0; i < OP_LEN(texts); i++)
		*texts[i] = op_strings_add(&sweep->strings, *texts[i]);
	OP_PUSH(sweep->fresh, copy);
}
