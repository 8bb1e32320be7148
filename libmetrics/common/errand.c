#include "libmetrics/common/errand.h"

#include "libutil/clock.h"
#include "libutil/worker.h"

#define PATIENCE_NS (200 * OP_MS)
/* After so much waiting in one sweep, the patience is only the second of these. */
#define MOST_WAITED_NS (800 * OP_MS)
#define SHORT_PATIENCE_NS (10 * OP_MS)
#define MOST_STUCK                                                                                 \
	128 /* This is for each task, so that one kind of trouble does not stop the others. */

struct op_errand {
	op_errand_task *task;
	char *argument;
	struct op_buffer answer;
	struct op_worker *worker; /* It is set once the errand is stuck. */
};

static void run(void *argument)
{
	struct op_errand *errand = argument;

	errand->task(errand->argument, &errand->answer);
}

static void errand_free(struct op_errand *errand)
{
	op_worker_finish(errand->worker);
	free(errand->argument);
	free(errand->answer.at);
	free(errand);
}

static void forget_finished(struct op_errands *errands)
{
	size_t left = 0;

	OP_EACH (errand, errands->stuck)
		if (op_worker_backlog((*errand)->worker))
			errands->stuck.at[left++] = *errand;
		else
			errand_free(*errand);
	errands->stuck.len = left;
}

static bool would_stick(const struct op_errands *errands, op_errand_task *task,
			const char *argument)
{
	size_t alike = 0;

	OP_EACH (errand, errands->stuck) {
		if ((*errand)->task == task && !strcmp((*errand)->argument, argument))
			return true;
		alike += (*errand)->task == task;
	}
	return alike >= MOST_STUCK;
}

bool op_errand_run(struct op_errands *errands, op_errand_task *task, const char *argument,
		   struct op_buffer *answer)
{
	answer->len = 0;
	forget_finished(errands);
	if (would_stick(errands, task, argument))
		return false;
	struct op_errand *errand = OP_NEW(struct op_errand);

	*errand = (struct op_errand){ task, .argument = op_strdup(argument) };
	if (!errands->worker)
		errands->worker = op_worker_start("op-errand");
	uint64_t began_ns = op_now_ns();
	bool is_done = op_worker_await(errands->worker, op_worker_add(errands->worker, run, errand),
				       errands->waited_ns < MOST_WAITED_NS ? PATIENCE_NS
									   : SHORT_PATIENCE_NS);

	errands->waited_ns += op_now_ns() - began_ns;
	if (!is_done) {
		errand->worker = errands->worker;
		errands->worker = NULL;
		OP_PUSH(errands->stuck, errand);
		return false;
	}
	op_put(answer, errand->answer.at, errand->answer.len);
	errand_free(errand);
	return true;
}

void op_errands_deinit(struct op_errands *errands)
{
	forget_finished(errands);
	op_worker_finish(errands->worker);
	free(errands->stuck.at);
	*errands = (struct op_errands){ 0 };
}
