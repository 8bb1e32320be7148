/* Has opwhy judge what has been sent, and sends its findings. */
#include "tools/oppush/oppush.h"

#include "libfleet/findings.h"
#include "libutil/file.h"
#include "libutil/program.h"

#define MOST_TIME_NS (10 * OP_MINUTE)

static uint64_t take_time(json_t *finding, const char *key)
{
	json_int_t wall_ns = json_integer_value(json_object_get(finding, key));

	json_object_del(finding, key);
	return (uint64_t)wall_ns;
}

static struct op_error *run_opwhy(void *context, struct op_time_range period,
				  struct op_fleet_findings *found)
{
	const struct op_queue *queue = context;
	OP_AUTO_FREE char *program = op_sibling_program("opwhy");
	OP_AUTO_FREE char *dir = op_format("--session-dir=%s", queue->session_dir);
	OP_AUTO_FREE char *set =
		strcmp(queue->set, OP_CURRENT) ? op_format("session:%s", queue->set) : NULL;
	OP_AUTO_FREE char *since = op_format("--since=@%" PRIu64, period.from_wall_ns / OP_SECOND);
	OP_AUTO_FREE char *until =
		op_format("--until=@%" PRIu64, (period.until_wall_ns + OP_SECOND - 1) / OP_SECOND);
	OP_AUTO_RUN struct op_run run = { (const char *const[]){ program, "--for-fleet",
								 "--format=json", "--top=0", dir,
								 since, until, set, NULL },
					  .limit_ns = MOST_TIME_NS };

	OP_TRY(op_run_to_success(&run));
	json_auto_t *document = json_loads(op_buffer_text(&run.out), 0, NULL);
	json_t *finding;
	size_t i;

	if (!document)
		return op_fail("%s printed no JSON", program);
	json_array_foreach(json_object_get(document, "findings"), i, finding)
	{
		struct op_time_range span = { take_time(finding, "start_ns"),
					      take_time(finding, "end_ns") };

		/* One that ends before the period belongs to an earlier judgement. */
		if (span.until_wall_ns > period.from_wall_ns &&
		    span.from_wall_ns < period.until_wall_ns)
			OP_PUSH(*found, { span, NULL, json_incref(finding) });
	}
	return NULL;
}

struct op_error *send_findings(struct job *job)
{
	return op_sender_judge(&job->sender, &job->queue, job->receipt.until_wall_ns, run_opwhy,
			       &job->queue);
}
