/* Sends round after round, and waits or tries again between them. */
#include "tools/oppush/oppush.h"

#include "libutil/when.h"

#include <sys/random.h>

#define MOST_TRIES 4 /* without --follow */
#define FIRST_PAUSE_NS OP_SECOND
#define LONGEST_PAUSE_NS (10 * OP_MINUTE)
#define SETTLING_NS (2 * OP_SECOND) /* for a window that has ended to reach the disk */

static struct op_error *ask(struct job *job, bool locks)
{
	struct op_receipt *receipt = &job->receipt;

	OP_TRY(op_queue_survey(&job->queue, locks));
	if (job->collector)
		return collector_ask(job, receipt);
	OP_TRY(op_sender_ask(&job->sender, &job->queue, receipt));
	if (job->server.schema < OP_FLEET_SCHEMA && !job->has_warned_of_schema)
		op_say(stderr, "oppush: note: the server has no tables for metrics, findings, "
			       "memory, I/O and waits; " OP_FLEET_MIGRATION_REMEDY);
	job->has_warned_of_schema = true;
	return NULL;
}

/* Sets `*sent` to the number of windows in it. */
static struct op_error *push_round(struct job *job, uint64_t *sent)
{
	OP_AUTO(op_round_deinit) struct op_round round = { 0 };

	*sent = 0;
	OP_TRY(ask(job, true));
	OP_TRY(op_round_plan(&round, &job->queue));
	if (!round.end)
		return job->collector ? NULL : send_findings(job);
	const struct op_window *first = &round.windows.at[round.first];

	job->receipt.missed += round.missed;
	OP_TRY(job->collector ? collector_send(job, &round)
			      : op_sender_send(&job->sender, &job->queue, &round));
	const struct op_window *last = &round.windows.at[round.end - 1];

	*sent = last->last_sequence + 1 - OP_MAX(round.before.next, first->first_sequence);
	if (round.missed)
		op_say(stderr,
		       "oppush: warning: %" PRIu64
		       " windows before %s were removed, damaged or too old before they were sent; "
		       "push more often, or raise max-size and retain",
		       round.missed, op_time_text(first->start_wall_ns).text);
	if (job->verbose)
		op_say(stderr, "oppush: sent %" PRIu64 " windows, up to %s", *sent,
		       op_time_text(last->start_wall_ns + last->length_ns).text);
	return NULL;
}

static void sleep_for(uint64_t span_ns)
{
	nanosleep(&(struct timespec){ (time_t)(span_ns / OP_SECOND), (long)(span_ns % OP_SECOND) },
		  NULL);
}

static uint64_t up_to(uint64_t most)
{
	uint64_t number = 0;

	return getrandom(&number, sizeof number, 0) > 0 ? number % most : most;
}

/*
 * The pause doubles, and is cut by chance, so that hosts that failed together do not return
 * together.
 */
static struct op_error *push_all(struct job *job, bool persists, uint64_t *total)
{
	uint64_t pause_ns = FIRST_PAUSE_NS, sent = 0;

	for (unsigned tries = 1;; tries++) {
		struct op_error *err = push_round(job, &sent);

		op_queue_release(&job->queue);
		*total += sent;
		if (!err && !sent)
			return NULL;
		if (!err) {
			tries = 0;
			pause_ns = FIRST_PAUSE_NS;
			continue;
		}
		if (!persists &&
		    (tries == MOST_TRIES || (err->errnum != EAGAIN && err->errnum != ESTALE)))
			return err;
		uint64_t wait_ns = pause_ns / 2 + up_to(pause_ns / 2);

		op_say(stderr, "oppush: warning: %s%s%s; trying again in %.1f s", err->message,
		       persists && err->remedy ? "; " : "",
		       persists && err->remedy ? err->remedy : "", (double)wait_ns / OP_SECOND);
		op_error_free(err);
		sleep_for(wait_ns);
		pause_ns = OP_MIN(2 * pause_ns, LONGEST_PAUSE_NS);
	}
}

static void expire(struct job *job)
{
	if (!job->collector)
		op_note_error(&op_to_stderr, op_wrap(op_server_expire(&job->server),
						     "oppush: warning: old days were not removed"));
}

struct op_error *push_once(struct job *job)
{
	uint64_t total = 0;

	OP_TRY(push_all(job, false, &total));
	expire(job);
	total -= OP_MIN(total, job->undelivered);
	if (job->undelivered) {
		op_say(stdout, "Sent %" PRIu64 " window%s; %" PRIu64 " more could not be delivered",
		       total, total == 1 ? "" : "s", job->undelivered);
		return job->has_posted
			       ? NULL
			       : op_remedy(
					 op_fail("the server took nothing"),
					 "see its reasons above; new windows will be tried at the "
					 "next push");
	}
	op_say(stdout, "Sent %" PRIu64 " window%s; the server has %s%s", total,
	       total == 1 ? "" : "s",
	       job->receipt.until_wall_ns ? "this history until " : "none of this history",
	       job->receipt.until_wall_ns ? op_time_text(job->receipt.until_wall_ns).text : "");
	if (!job->receipt.until_wall_ns && !job->collector)
		op_say(stderr, "note: only closed windows of the last %" PRIu64 " days are sent",
		       job->server.ttl_days);
	return NULL;
}

/* Nothing needs tidying, so a signal simply ends it. */
struct op_error *follow(struct job *job)
{
	uint64_t delay_ns = SETTLING_NS + up_to(job->interval_ns / 2), total = 0, expired_day = 0;

	for (uint64_t now_ns = op_clock_ns(CLOCK_REALTIME), due_ns = now_ns;;
	     now_ns = op_clock_ns(CLOCK_REALTIME)) {
		if (now_ns < due_ns && due_ns - now_ns <= 2 * job->interval_ns + SETTLING_NS) {
			sleep_for(due_ns - now_ns);
			continue;
		}
		job->queue.newest_wall_ns =
			total ? (now_ns - SETTLING_NS) / job->interval_ns * job->interval_ns : 0;
		OP_TRY(push_all(job, true, &total));
		if (expired_day != now_ns / OP_DAY)
			expire(job);
		expired_day = now_ns / OP_DAY;
		due_ns = ((now_ns - delay_ns) / job->interval_ns + 1) * job->interval_ns + delay_ns;
	}
}

struct op_error *show_status(struct job *job)
{
	OP_TRY(ask(job, false));
	struct op_receipt receipt = job->receipt;
	struct op_backlog backlog = op_queue_backlog(&job->queue);
	uint64_t end_ns =
		job->queue.outlines.len
			? job->queue.outlines.at[job->queue.outlines.len - 1].closed_wall_ns
			: 0;
	uint64_t from_ns = OP_MAX(backlog.from_wall_ns, receipt.until_wall_ns);

	op_say(stdout, "Session: %s/samples/%s", job->queue.session.path, job->queue.set);
	op_say(stdout, "Server: %s", job->server.http.url);
	op_say(stdout, "Sent until: %s",
	       receipt.until_wall_ns ? op_time_text(receipt.until_wall_ns).text : "nothing yet");
	op_say(stdout, "Behind by: %" PRIu64 " windows, %s", backlog.windows,
	       op_duration_text(backlog.windows ? end_ns - OP_MIN(end_ns, from_ns) : 0).text);
	op_say(stdout, "Removed before they were sent: %" PRIu64 " windows",
	       receipt.missed + backlog.removed);
	return NULL;
}
