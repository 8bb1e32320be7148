/* Runs both binaries: to see that they do the same, and how much sooner. */
#include "tools/opfdo/opfdo.h"

#include "libutil/clock.h"

#include <errno.h>
#include <math.h>
#include <sys/wait.h>

#define SHORT_SECONDS 0.05
#define FAILED_CHECK                                                                               \
	"nothing was written; try a lower -O level, and if that fails too, keep the original"

/* A wrong program may never end. */
static uint64_t limit_after(uint64_t original_ns)
{
	return 10 * original_ns + 10 * OP_SECOND;
}

static size_t first_different_line(const struct op_buffer *a, const struct op_buffer *b)
{
	size_t line = 1, at = 0;

	for (; at < a->len && at < b->len && a->at[at] == b->at[at]; at++)
		line += a->at[at] == '\n';
	return at == a->len && at == b->len ? 0 : line;
}

static struct op_error *compare_runs(const struct op_run *expected, const struct op_run *got)
{
	size_t in_out = first_different_line(&expected->out, &got->out),
	       in_err = first_different_line(&expected->err, &got->err);
	OP_AUTO_FREE char *before = op_describe_status(expected->status);
	OP_AUTO_FREE char *after = op_describe_status(got->status);

	if (expected->status != got->status)
		return op_fail("it %s, where before it %s", after, before);
	return in_out || in_err ? op_fail("its standard %s differs at line %zu",
					  in_out ? "output" : "error", in_out ? in_out : in_err)
				: NULL;
}

/* A check may be meant to fail, but not to crash or to go unrun. */
static struct op_error *run_original(const struct stage *stage, const char *command,
				     struct op_run *run)
{
	run->limit_ns = NO_LIMIT;
	OP_TRY(op_wrap(stage_run(stage, "original", command, NULL, run), "'%s'", command));
	if (WIFEXITED(run->status) && WEXITSTATUS(run->status) < 126)
		return NULL;
	return op_remedy(
		op_wrap(op_explain_run(run, "it"), "'%s' fails with the original", command),
		WEXITSTATUS(run->status) == 126 ? "set TMPDIR to a directory where programs may run"
						: "give a check that does not crash");
}

struct op_error *check_original(const struct stage *stage, const struct op_list *commands,
				struct op_run *expected)
{
	OP_EACH (command, *commands) {
		OP_AUTO_RUN struct op_run again = { 0 };

		OP_TRY(run_original(stage, *command, expected));
		OP_TRY(run_original(stage, *command, &again));
		OP_TRY(op_remedy(op_wrap(compare_runs(expected, &again),
					 "the check '%s' differs between two runs of the original",
					 *command),
				 "give a --check whose output has no times, process IDs or random "
				 "numbers, and that leaves no state"));
		if (expected->status)
			op_note_error(&op_to_stderr,
				      op_wrap(op_explain_run(expected, "it"),
					      "warning: the check '%s' fails with the original too",
					      *command));
		else if (!expected->out.len && !expected->err.len)
			op_say(stderr,
			       "warning: the check '%s' prints nothing, so only its exit status is "
			       "compared",
			       *command);
		expected++;
	}
	return NULL;
}

static struct op_error *blame_optimised(struct op_error *err, const char *command)
{
	return err && err->errnum != EINTR
		       ? op_remedy(
				 op_wrap(err, "the optimised binary fails the check '%s'", command),
				 FAILED_CHECK)
		       : err;
}

struct op_error *check_optimised(const struct stage *stage, const struct op_list *commands,
				 const struct op_run *expected)
{
	OP_EACH (command, *commands) {
		OP_AUTO_RUN struct op_run run = { .limit_ns = limit_after(expected->real_ns) };
		struct op_error *err = stage_run(stage, "optimised", *command, NULL, &run);

		OP_TRY(blame_optimised(err ? err : compare_runs(expected++, &run), *command));
	}
	return NULL;
}

/* Adds to the seconds of the original, and of the other. The two take turns at going first. */
static struct op_error *time_pair(const struct stage *stage, const char *command, bool is_check,
				  uint64_t turn, uint64_t *longest_ns, double seconds[2])
{
	OP_AUTO_RUN struct op_run original = { 0 };
	OP_AUTO_RUN struct op_run optimised = { 0 };

	for (uint64_t side = turn; side < turn + 2; side++) {
		optimised.limit_ns = limit_after(*longest_ns);
		OP_TRY(side % 2 ? blame_optimised(
					  stage_run(stage, "optimised", command, NULL, &optimised),
					  command)
				: run_original(stage, command, &original));
		*longest_ns = OP_MAX(*longest_ns, original.real_ns);
	}
	seconds[0] += (double)original.real_ns / OP_SECOND;
	seconds[1] += (double)optimised.real_ns / OP_SECOND;
	return original.status == optimised.status && !is_check
		       ? NULL
		       : blame_optimised(compare_runs(&original, &optimised), command);
}

/* The 97.5th percentile of Student's t. Past the table, the formula is within 0.01 of it. */
static double t_value(uint64_t freedom)
{
	static const double exact[] = { 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365 };
	double n = (double)freedom;

	return freedom && freedom <= OP_LEN(exact) ? exact[freedom - 1]
						   : 1.96 + 2.37 / n + 3.2 / (n * n);
}

static double percent_change(double log_ratio)
{
	return 100 * expm1(log_ratio);
}

/* Each pair gives a ratio, so a slow spell of the machine falls on both sides. */
struct op_error *time_both(const struct stage *stage, const struct op_list *commands, uint64_t runs,
			   bool are_checks)
{
	double totals[2] = { 0 }, sum = 0, squares = 0, n = (double)runs;
	uint64_t longest_ns = 0;

	for (uint64_t turn = 0; turn < runs; turn++) {
		double seconds[2] = { 0 };

		OP_EACH (command, *commands)
			OP_TRY(time_pair(stage, *command, are_checks, turn, &longest_ns, seconds));
		double ratio = log(seconds[1] / seconds[0]);

		totals[0] += seconds[0];
		totals[1] += seconds[1];
		sum += ratio;
		squares += ratio * ratio;
	}
	double mean = sum / n,
	       margin = t_value(runs - 1) * sqrt(OP_MAX(squares / n - mean * mean, 0) / (n - 1));

	if (totals[0] / n < SHORT_SECONDS)
		op_say(stderr, "warning: such short runs mostly time the start of a process; give "
			       "a longer --measure");
	printf("Time: %.4g s before and %.4g s after, as means of %" PRIu64 " alternating runs\n",
	       totals[0] / n, totals[1] / n, runs);
	printf("Change: %+.1f%% (95%% confidence: %+.1f%% to %+.1f%%); %s\n", percent_change(mean),
	       percent_change(mean - margin), percent_change(mean + margin),
	       fabs(mean) <= margin ? "that is within the noise"
	       : mean < 0	    ? "it is faster"
				    : "it is slower, so keep the original");
	return NULL;
}
