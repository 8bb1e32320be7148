#include "libfleet/queue.h"

#include "libfleet/names.h"
#include "libpp/load/load.h"
#include "libutil/file.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MOST_ROUND_SAMPLES 500000 /* which bounds the memory, unless one batch has more */

uint64_t op_fleet_hash(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}

static uint64_t session_of(const struct op_outline *outline)
{
	return op_fleet_hash(outline->session_uuid, sizeof outline->session_uuid);
}

/* Machines that were cloned from one image share a session, and differ in their boots. */
static struct op_progress progress_in(const struct op_queue *queue,
				      const struct op_outline *outline)
{
	struct op_progress none = { session_of(outline),
				    op_fleet_hash(outline->boot_id, strlen(outline->boot_id)), 0 };

	OP_EACH (progress, queue->sent)
		if (progress->session == none.session && progress->boot == none.boot)
			return *progress;
	return none;
}

static uint64_t missed_before(const struct op_queue *queue, uint64_t session, uint64_t sequence)
{
	uint64_t furthest = 0;

	OP_EACH (progress, queue->sent)
		furthest =
			progress->session == session ? OP_MAX(furthest, progress->next) : furthest;
	return sequence - OP_MIN(sequence, furthest);
}

static bool is_pending(const struct op_queue *queue, const struct op_outline *outline)
{
	return outline->end_wall_ns && outline->end_wall_ns >= queue->oldest_wall_ns &&
	       outline->name.last >= progress_in(queue, outline).next;
}

static struct op_error *check_session(const struct op_session *session)
{
	bool is_bare = session->samples < 0 && faccessat(session->dir, OP_LOCK_FILE, F_OK, 0);

	/* Its windows are numbered anew, so the server could not tell them from the originals. */
	if (op_session_is_archive(session) || (is_bare && op_session_is_archive_top(session)))
		return op_remedy(
			op_fail("%s is an archive, whose samples might count twice", session->path),
			"send the session directory that it was made from");
	return is_bare ? op_remedy(op_fail("nothing has been recorded in %s", session->path),
				   "start recording there, or give another --session-dir")
		       : NULL;
}

struct op_error *op_queue_survey(struct op_queue *queue, bool locks)
{
	op_queue_release(queue);
	OP_TRY(op_session_open(&queue->session, queue->session_dir));
	OP_TRY(check_session(&queue->session));
	if (locks && queue->session.samples >= 0 && flock(queue->session.samples, LOCK_EX))
		return op_fail_errno("cannot lock %s/samples", queue->session.path);
	OP_AUTO_CLOSE int dir =
		queue->session.samples < 0 ? -1 : op_open_dir(queue->session.samples, queue->set);

	if (dir < 0 && (strcmp(queue->set, OP_CURRENT) != 0 ||
			(queue->session.samples >= 0 && errno != ENOENT)))
		return op_remedy(
			op_fail_errno("cannot read %s/samples/%s", queue->session.path, queue->set),
			"opreport --sessions lists what is stored");
	OP_TRY(dir < 0 ? NULL : op_outlines_read(dir, &queue->outlines));
	OP_EACH (outline, queue->outlines)
		if (outline->end_wall_ns &&
		    (!queue->sessions.len ||
		     queue->sessions.at[queue->sessions.len - 1] != session_of(outline)))
			OP_PUSH(queue->sessions, session_of(outline));
	return NULL;
}

void op_queue_release(struct op_queue *queue)
{
	op_session_close(&queue->session);
	op_outlines_deinit(&queue->outlines);
	free(queue->sessions.at);
	free(queue->sent.at);
	*queue = (struct op_queue){ queue->session_dir,
				    queue->set,
				    queue->notes,
				    queue->oldest_wall_ns,
				    queue->newest_wall_ns,
				    queue->cargo,
				    .session = OP_SESSION_CLOSED };
}

struct op_backlog op_queue_backlog(const struct op_queue *queue)
{
	struct op_backlog backlog = { 0 };
	OP_EACH (outline, queue->outlines) {
		if (!is_pending(queue, outline))
			continue;
		if (!backlog.windows)
			backlog.removed =
				missed_before(queue, session_of(outline), outline->name.first);
		backlog.windows += outline->name.last + 1 -
				   OP_MAX(outline->name.first, progress_in(queue, outline).next);
		backlog.from_wall_ns =
			backlog.from_wall_ns ? backlog.from_wall_ns : outline->start_wall_ns;
	}
	return backlog;
}

struct listing {
	struct op_round *round;
	const struct op_outline *wanted;
	const char *unsent; /* What that segment holds that cannot be pushed, or NULL. */
};

static bool wants_segment(void *context, const struct op_outline *outline)
{
	return outline->name.first == ((struct listing *)context)->wanted->name.first;
}

static bool take_windows(void *context, const struct op_segment *segment)
{
	struct listing *listing = context;

	if (op_segment_name_of(segment).first != listing->wanted->name.first ||
	    memcmp(segment->header.session_uuid, listing->wanted->session_uuid,
		   sizeof segment->header.session_uuid) != 0)
		return false;
	listing->round->header = segment->header;
	listing->unsent = op_segment_would_drop(segment, OP_FOR_PUSHING);
	listing->round->windows.len = 0;
	OP_EACH (window, segment->windows)
		OP_PUSH(listing->round->windows, *window);
	return false;
}

static uint64_t slot_of(const struct op_window *window, uint64_t length_ns)
{
	return (window->start_wall_ns + OP_SEAMLESS_NS) / length_ns;
}

static bool continues_batch(const struct op_window *window)
{
	return slot_of(window, OP_SLOT_NS) == slot_of(window - 1, OP_SLOT_NS) &&
	       window->start_wall_ns >= window[-1].start_wall_ns;
}

size_t op_round_batch_start(const struct op_round *round, size_t window)
{
	while (window && continues_batch(&round->windows.at[window]))
		window--;
	return window;
}

size_t op_round_batch_end(const struct op_round *round, size_t first)
{
	size_t end = first + 1;

	while (end < round->end && continues_batch(&round->windows.at[end]))
		end++;
	return end;
}

static void choose_windows(struct op_round *round, const struct op_queue *queue)
{
	const struct op_window *at = round->windows.at;
	size_t first = 0, end;
	uint64_t samples = 0;

	while (first < round->windows.len &&
	       (at[first].last_sequence < round->before.next ||
		at[first].start_wall_ns + at[first].length_ns < queue->oldest_wall_ns))
		first++;
	for (end = first;
	     end < round->windows.len && slot_of(&at[end], OP_HOUR) == slot_of(&at[first], OP_HOUR);
	     end++) {
		uint64_t end_ns = at[end].start_wall_ns + at[end].length_ns;

		/*
		 * One from far ahead is from before the clock went back, and would hold up all the
		 * rest.
		 */
		if ((queue->newest_wall_ns && end_ns > queue->newest_wall_ns + OP_SEAMLESS_NS &&
		     end_ns <= op_clock_ns(CLOCK_REALTIME) + OP_SECOND) ||
		    (samples > MOST_ROUND_SAMPLES &&
		     slot_of(&at[end], OP_SLOT_NS) != slot_of(&at[end - 1], OP_SLOT_NS)))
			break;
		for (size_t i = 0; i < round->header.event_count; i++)
			samples += op_counts_amounts(round->header.events[i].kind)
					   ? 0
					   : at[end].counts[i].samples;
	}
	round->first = first;
	round->end = end > first ? end : 0;
	round->missed =
		round->end ? missed_before(queue, round->before.session, at[first].first_sequence)
			   : 0;
}

struct op_error *op_round_plan(struct op_round *round, const struct op_queue *queue)
{
	OP_EACH (outline, queue->outlines) {
		OP_AUTO_LIST struct op_list damage = { 0 };
		struct listing listing = { round, outline, NULL };
		struct op_reading reading = { take_windows, .context = &listing,
					      .strings = &round->strings, .damage = &damage,
					      .wants = wants_segment };

		if (!is_pending(queue, outline))
			continue;
		OP_AUTO_CLOSE int dir = op_open_dir(queue->session.samples, queue->set);

		round->windows.len = 0;
		OP_TRY(op_samples_read(dir, queue->set, &reading));
		if (!round->windows.len &&
		    (outline->is_journal || faccessat(dir, outline->name.text, F_OK, 0)))
			return op_fail_as(ESTALE, "%s changed while it was being read",
					  queue->session.path);
		if (round->windows.len && round->header.event_count &&
		    round->header.events->kind == OP_EVENT_TRACE)
			return op_remedy(op_fail("%s holds a trace", queue->session.path),
					 "give the --session-dir of a profile");
		if (round->windows.len && round->header.event_count &&
		    !(queue->cargo & OP_CARRIES_RESOURCES) &&
		    op_is_resource(round->header.events->kind) &&
		    op_is_in_totals(&round->header, 0))
			return op_remedy(op_fail("%s holds only memory, I/O or waits, which the "
						 "server has no table for",
						 queue->session.path),
					 OP_FLEET_MIGRATION_REMEDY);
		if (!round->windows.len)
			op_note(queue->notes, "warning: the segment %s is damaged, and is left out",
				outline->name.text);
		if (listing.unsent)
			op_note(queue->notes, "warning: the segment %s holds %s, which is not sent",
				outline->name.text, listing.unsent);
		round->before = progress_in(queue, outline);
		choose_windows(round, queue);
		if (round->end && op_grain_info(round->header.grain)->is_folded)
			op_note(queue->notes,
				"warning: the segment %s was folded before it was sent, so the "
				"fleet shows its rare functions as [folded]; push more often, or "
				"raise max-size",
				outline->name.text);
		if (round->first < round->windows.len)
			return NULL;
	}
	return NULL;
}

struct op_error *op_round_load(struct op_round *round, const struct op_queue *queue)
{
	const struct op_window *first = &round->windows.at[round->first],
			       *last = &round->windows.at[round->end - 1];

	round->query = (struct op_query){
		.origin.session_dir = queue->session_dir,
		.select.windows = { round->header.session_uuid, first->first_sequence,
				    last->last_sequence },
		.group = { .depth = OP_DEPTH_STACKS,
			   .merge = OP_MERGE_CPU | OP_MERGE_TID | OP_MERGE_TGID,
			   .has_timeline = true,
			   .interval_ns = OP_SECOND },
		.naming.demangle = OP_DEMANGLE_NORMAL,
		.notes = queue->notes,
	};
	round->query.select.with_resources = round->query.select.keeps_given_back =
		queue->cargo & OP_CARRIES_RESOURCES;
	round->query.group.metrics = queue->cargo & OP_CARRIES_METRICS ? 1U << OP_OF_MACHINE : 0;
	if (queue->cargo & OP_CARRIES_PROCESSES) {
		round->query.group.key = OP_KEY_COMMAND;
		round->query.group.name_group = op_process_entry;
	}
	op_spec_choose_set(&round->query.select.spec, queue->set);
	OP_TRY(op_profile_load(&round->query, &round->profile));
	OP_EACH (line, round->profile->damage)
		op_note(queue->notes, "warning: %s", *line);
	return round->profile->intervals.len == round->end - round->first &&
			       round->profile->coverage.grain == round->header.grain
		       ? NULL
		       : op_fail_as(ESTALE, "%s changed while it was being read",
				    queue->session.path);
}

void op_round_deinit(struct op_round *round)
{
	op_profile_free(round->profile);
	op_spec_deinit(&round->query.select.spec);
	op_strings_deinit(&round->strings);
	free(round->windows.at);
}
