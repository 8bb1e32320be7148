/*
 * Sends to a collector, which is a server that takes one window at a time. It cannot say what it
 * has, so the sender keeps its place in a file. Nor can anything be taken back from it.
 */
#include "tools/oppush/oppush.h"

#include "libutil/file.h"
#include "libutil/when.h"

#include <ctype.h>
#include <unistd.h>

#define PROGRESS_LINE "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n"
#define STATE_REMEDY "give a directory of your own with --state-dir"

/*
 * The file's first line has the end of the last window that was dealt with, and how many were
 * missed. Each other line has a session, a boot and its next window.
 */
static char *state_path(const struct job *job)
{
	OP_AUTO_FREE char *key = op_format("%s %s", job->server.http.url, job->queue.session.path);

	return op_format("%s/%s-%016" PRIx64, job->state_dir, job->collector->name,
			 op_fleet_hash(key, strlen(key)));
}

struct op_error *collector_ask(struct job *job, struct op_receipt *receipt)
{
	OP_AUTO_FREE char *path = state_path(job);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	OP_TRY(op_remedy(op_make_dirs(job->state_dir, 0700), STATE_REMEDY));
	if (access(job->state_dir, W_OK))
		return op_remedy(op_fail_errno("cannot write to %s", job->state_dir), STATE_REMEDY);
	if (!access(path, F_OK))
		OP_TRY(op_remedy(op_read_file(AT_FDCWD, path, OP_MIB, &text), STATE_REMEDY));
	char *rest = op_buffer_text(&text);

	*receipt = (struct op_receipt){ 0 };
	for (char *line, *first = rest; (line = op_next_line(&rest));) {
		bool is_first = line == first;
		uint64_t a = strtoull(line, &line, 10), b = strtoull(line, &line, 10);

		if (is_first)
			*receipt = (struct op_receipt){ a, b };
		else
			OP_PUSH(job->queue.sent, { a, b, strtoull(line, &line, 10) });
	}
	return NULL;
}

static struct op_error *keep_place(const struct job *job, const struct op_round *round,
				   const struct op_window *window, uint64_t missed)
{
	OP_AUTO_FREE char *path = state_path(job);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_put_format(&text, "%" PRIu64 " %" PRIu64 "\n", window->start_wall_ns + window->length_ns,
		      missed);
	op_put_format(&text, PROGRESS_LINE, round->before.session, round->before.boot,
		      window->last_sequence + 1);
	OP_EACH (progress, job->queue.sent)
		if (progress->boot != round->before.boot ||
		    progress->session != round->before.session)
			op_put_format(&text, PROGRESS_LINE, progress->session, progress->boot,
				      progress->next);
	return op_remedy(op_replace_file(path, op_buffer_cursor(&text), 0600), STATE_REMEDY);
}

/* Returns false if nothing tells how long the cycles took. */
static bool turn_cycles_into_time(struct op_profile *profile, uint32_t number)
{
	struct op_profile_event *event = &profile->events.at[number];

	if (op_seconds_of(&event->info, 1, 1, profile->speed, profile->machine.cpu_khz) < 0)
		return false;
	event->weight = 0;
	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		struct op_speed speed = profile->intervals.at[context->interval].speed;

		if (context->event != number)
			continue;
		row->weight =
			(uint64_t)(OP_SECOND *
				   op_seconds_of(&event->info, row->samples, row->weight,
						 op_is_measured(speed) ? speed : profile->speed,
						 profile->machine.cpu_khz));
		event->weight += row->weight;
	}
	event->info.unit = OP_UNIT_NANOSECONDS;
	return true;
}

/*
 * Collectors know CPU time as "cpu", in nanoseconds, whether a timer or a cycle counter sampled it.
 * Pyroscope takes only letters, digits and _ in the name of a type.
 */
static void rename_events(struct op_profile *profile)
{
	bool has_cpu = false;

	OP_EACH (event, profile->events) {
		OP_AUTO_FREE char *name = op_strdup(event->info.name);
		bool is_cpu =
			!has_cpu && event->info.kind == OP_EVENT_CPU &&
			(event->info.unit == OP_UNIT_NANOSECONDS ||
			 turn_cycles_into_time(profile, (uint32_t)(event - profile->events.at)));

		for (char *at = name; *at; at++)
			*at = (char)(*at > 0 && isalnum(*at) ? tolower(*at) : '_');
		event->info.name = op_strings_add(&profile->strings, is_cpu ? "cpu" : name);
		has_cpu |= is_cpu;
	}
}

/*
 * Posts a window in parts. A retry goes on after the parts that have arrived. A collector has no
 * negative amounts, so its memory is all the growth, whether or not that was given back later.
 */
static struct op_error *post_window(struct job *job, const struct op_round *round, size_t number)
{
	struct op_profile *profile = round->profile;
	OP_AUTO(op_profile_widen) struct op_narrowing whole = op_profile_narrow(profile);
	struct part part = { &round->windows.at[round->first + number],
			     job->sender.host ? job->sender.host : round->header.machine.host,
			     .profile = profile };
	uint64_t id = op_mix(op_mix(round->before.session, round->before.boot),
			     part.window->first_sequence);

	struct op_error *refusal = NULL;

	if (job->posting != id)
		job->posted_parts = 0;
	job->posting = id;
	for (size_t row = 0; row < whole.rows.len; part.number++) {
		size_t frames = 0;

		for (profile->rows.len = 0;
		     row < whole.rows.len && profile->rows.len < job->collector->most_rows &&
		     frames < job->collector->most_frames;
		     row++) {
			const struct op_profile_context *context =
				&profile->contexts.at[whole.rows.at[row].context];

			if (context->interval != number || context->is_given_back)
				continue;
			op_profile_keep_row(&whole, row, whole.row_frames[row]);
			for (uint32_t frame = whole.row_frames[row]; frame;
			     frame = profile->frames.at[frame - 1].parent)
				frames++;
		}
		profile->coverage.span = profile->intervals.at[number].span;
		part.id = op_mix(id, part.number);
		if (!profile->rows.len || part.number < job->posted_parts)
			continue;
		struct op_error *err = job->collector->post(job, &part);

		if (err && err->errnum != REFUSED) {
			op_error_free(refusal);
			return err;
		}
		/* The collector may still take the other parts. */
		job->posted_parts = part.number + 1;
		job->has_posted |= !err;
		if (refusal)
			op_error_free(err);
		else
			refusal = err;
	}
	return refusal;
}

/* The windows of a round that the collector has refused for good. */
struct refusals {
	uint64_t windows, from_wall_ns;
	struct op_error *first;
};

static void warn_of_refusals(struct refusals *refusals)
{
	if (refusals->first)
		op_say(stderr,
		       "oppush: warning: %" PRIu64
		       " window%s from %s on %s refused, and will not be sent again: %s",
		       refusals->windows, refusals->windows == 1 ? "" : "s",
		       op_time_text(refusals->from_wall_ns).text,
		       refusals->windows == 1 ? "was" : "were", refusals->first->message);
	op_error_free(refusals->first);
}

/* Sets `*missed` to how many of the window's sequence numbers will never arrive. */
static struct op_error *deliver(struct job *job, const struct op_round *round, size_t at,
				struct refusals *refusals, uint64_t *missed)
{
	const struct op_window *window = &round->windows.at[at];

	*missed = window->last_sequence + 1 - OP_MAX(round->before.next, window->first_sequence);
	if (window->first_sequence < round->before.next) {
		op_say(stderr,
		       "oppush: warning: %" PRIu64
		       " windows were merged with some that were sent, and are left out",
		       *missed);
		return NULL;
	}
	bool is_too_old = refusals->first && window->start_wall_ns < job->queue.oldest_wall_ns;
	struct op_error *err = is_too_old ? NULL : post_window(job, round, at - round->first);

	if (err && err->errnum != REFUSED)
		return err;
	*missed = err || is_too_old ? *missed : 0;
	refusals->windows += *missed;
	if (refusals->first)
		op_error_free(err);
	else
		*refusals = (struct refusals){ refusals->windows, window->start_wall_ns, err };
	return NULL;
}

struct op_error *collector_send(struct job *job, struct op_round *round)
{
	OP_AUTO(warn_of_refusals) struct refusals refusals = { 0 };

	OP_TRY(op_round_load(round, &job->queue));
	rename_events(round->profile);
	OP_EACH (context, round->profile->contexts)
		context->host = "";
	for (size_t i = round->first; i < round->end; i++) {
		uint64_t missed;

		OP_TRY(deliver(job, round, i, &refusals, &missed));
		job->undelivered += missed;
		OP_TRY(keep_place(job, round, &round->windows.at[i],
				  job->receipt.missed += missed));
	}
	return NULL;
}
