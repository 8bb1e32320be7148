#include "libtrace/read/trace.h"

#include "libpp/load/load.h"
#include "libutil/when.h"

#include <errno.h>
#include <fnmatch.h>
#include <strings.h>

#define MARK_PREFIX "mark:"
#define NEVER UINT64_MAX
#define KIND(name) (1ULL << OP_TRACE_##name)

struct op_error *op_trace_bound_parse(const char *flag, const char *text,
				      struct op_trace_bound *bound)
{
	text += strspn(text, " \t");
	if (!strncasecmp(text, MARK_PREFIX, strlen(MARK_PREFIX))) {
		*bound = (struct op_trace_bound){ OP_BOUND_MARK,
						  .mark = text + strlen(MARK_PREFIX) };
		return NULL;
	}
	bound->kind = op_parse_duration(text + (*text == '+'), OP_SECOND, &bound->ns)
			      ? OP_BOUND_OFFSET
			      : OP_BOUND_WALL;
	if (bound->kind == OP_BOUND_OFFSET ||
	    !op_failed(op_parse_time(text, op_clock_ns(CLOCK_REALTIME), 0, &bound->ns)))
		return NULL;
	return op_remedy(op_fail("--%s does not take '%s'", flag, text),
			 "give a time from the trace's start, such as 1.5 or 200ms; mark:TEXT; or "
			 "a time of day");
}

/* Converts a bound to the trace's time. A bookmark's is NEVER until the bookmark is read. */
static uint64_t time_of(const struct op_trace *trace, struct op_trace_bound bound, uint64_t if_none)
{
	if (bound.kind == OP_BOUND_WALL)
		return bound.ns - OP_MIN(bound.ns, trace->origin_wall_ns);
	return bound.kind == OP_BOUND_OFFSET ? bound.ns
	       : bound.kind == OP_BOUND_MARK ? NEVER
					     : if_none;
}

/* Sets the trace's origin and the filter's range, at the first event. */
static void begin(struct op_trace *trace, const struct op_segment *segment, uint64_t first_ns)
{
	const struct op_window *window = segment->windows.at;

	trace->host = op_strings_add(&trace->profile->strings, segment->header.machine.host);
	trace->description = segment->header.event_count ? segment->header.events->description : "";
	trace->kinds = segment->header.event_count ? segment->header.events->unit_mask : 0;
	trace->origin_ns = window ? OP_MIN(window->start_ns, first_ns) : first_ns;
	trace->origin_wall_ns =
		window ? window->start_wall_ns - (window->start_ns - trace->origin_ns) : 0;
	trace->since_ns = time_of(trace, trace->filter->since, 0);
	trace->until_ns = time_of(trace, trace->filter->until, NEVER);
}

bool op_trace_has_states(const struct op_trace *trace)
{
	uint64_t needed = KIND(RUN) | KIND(BLOCK) | KIND(PREEMPT) | KIND(EXIT);

	return (trace->kinds & needed) == needed;
}

static bool selects_group(const struct op_trace *trace, unsigned groups)
{
	return !trace->filter->groups || trace->filter->groups & groups;
}

/* Accounts for the selected part of the thread's present state, and starts the next state. */
static void enter_state(struct op_trace *trace, struct op_trace_thread *thread,
			enum op_thread_state state, uint64_t now_ns)
{
	uint64_t from_ns = OP_MAX(thread->since_ns, trace->since_ns),
		 until_ns = OP_MIN(now_ns, trace->until_ns);

	if (thread->has_ended || !op_trace_has_states(trace))
		return;
	if (from_ns < until_ns && thread->is_selected &&
	    selects_group(trace, 1U << OP_GROUP_SCHED)) {
		thread->was_selected = true;
		thread->state_ns[thread->state] += until_ns - from_ns;
		if (trace->sink.state)
			trace->sink.state(trace->sink.context, trace, thread, from_ns, until_ns);
	}
	thread->state = now_ns < trace->gap_until_ns ? OP_STATE_UNKNOWN : state;
	thread->since_ns = now_ns;
}

static void lose_states(struct op_trace *trace, uint64_t now_ns)
{
	OP_EACH (thread, trace->threads)
		enter_state(trace, *thread, OP_STATE_UNKNOWN, now_ns);
}

static void name_thread(struct op_trace *trace, struct op_trace_thread *thread, const char *name)
{
	uint64_t id;

	thread->name = op_strings_add(&trace->profile->strings, name);
	thread->is_selected = !trace->filter->threads.len;
	OP_EACH (wanted, trace->filter->threads)
		thread->is_selected |=
			op_parse_u64(*wanted, &id)
				? id == thread->tid
				: !strcmp(*wanted, name) || !fnmatch(*wanted, name, FNM_CASEFOLD);
}

/* Returns the event's thread, or NULL if it has none. A reused ID starts a new thread. */
static struct op_trace_thread *thread_of(struct op_trace *trace, const struct op_trace_event *event)
{
	struct op_trace_thread *thread = op_map_get(&trace->by_tid, event->tid);
	bool starts = event->kind == OP_TRACE_START || event->kind == OP_TRACE_EXEC ||
		      event->kind == OP_TRACE_FOUND;

	if (event->tid && (!thread || thread->pid != event->pid || (thread->has_ended && starts))) {
		thread = OP_NEW(struct op_trace_thread);
		*thread = (struct op_trace_thread){ (uint32_t)event->pid, (uint32_t)event->tid,
						    .since_ns = event->time_ns, event->time_ns };
		name_thread(trace, thread, "");
		op_map_put(&trace->by_tid, event->tid, thread);
		OP_PUSH(trace->threads, thread);
	}
	return thread;
}

static void follow_thread(struct op_trace *trace, struct op_trace_thread *thread,
			  const struct op_trace_event *event)
{
	enum op_thread_state asleep = event->flags & OP_TRACE_UNINTERRUPTIBLE
					      ? OP_STATE_UNINTERRUPTIBLE
					      : OP_STATE_SLEEPING;

	thread->last_ns = event->time_ns;
	switch (event->kind) {
	case OP_TRACE_FOUND:
		enter_state(trace, thread,
			    event->flags & OP_TRACE_ASLEEP ? asleep : OP_STATE_RUNNING,
			    event->time_ns);
		break;
	case OP_TRACE_RUN:
		/* A thread that /proc showed as running was in fact waiting for this CPU. */
		thread->state =
			thread->state == OP_STATE_RUNNING ? OP_STATE_WAITING : thread->state;
		/* fall through */
	case OP_TRACE_EXEC:
		enter_state(trace, thread, OP_STATE_RUNNING, event->time_ns);
		break;
	case OP_TRACE_BLOCK:
		enter_state(trace, thread, asleep, event->time_ns);
		break;
	case OP_TRACE_WAKE:
		if (thread->state < OP_STATE_SLEEPING)
			break;
		/* fall through */
	case OP_TRACE_START:
	case OP_TRACE_PREEMPT:
		enter_state(trace, thread, OP_STATE_WAITING, event->time_ns);
		break;
	case OP_TRACE_EXIT:
		enter_state(trace, thread, OP_STATE_UNKNOWN, event->time_ns);
		thread->has_ended = true;
		break;
	default:
		break;
	}
	if (event->text && event->kind >= OP_TRACE_NAME && event->kind <= OP_TRACE_EXEC)
		name_thread(trace, thread, event->text);
}

static bool is_at(struct op_trace_bound bound, const struct op_trace_event *event)
{
	return bound.kind == OP_BOUND_MARK && event->text &&
	       !strcasecmp(bound.mark + strspn(bound.mark, " "), event->text);
}

/* Follows the events about the trace itself: bookmarks, losses, pauses and its end. */
static void follow_trace(struct op_trace *trace, const struct op_trace_event *event)
{
	trace->events++;
	trace->end_ns = event->time_ns;
	if (event->kind == OP_TRACE_MARK) {
		if (trace->since_ns == NEVER && is_at(trace->filter->since, event))
			trace->since_ns = event->time_ns;
		else if (trace->until_ns == NEVER && trace->since_ns <= event->time_ns &&
			 is_at(trace->filter->until, event))
			trace->until_ns = event->time_ns;
	} else if (event->kind == OP_TRACE_LOST) {
		trace->lost += event->subject;
		trace->gap_until_ns =
			OP_MAX(trace->gap_until_ns, event->time_ns + (uint64_t)event->result);
		if (event->result)
			lose_states(trace, event->time_ns);
	} else if (event->kind == OP_TRACE_PAUSE) {
		lose_states(trace, event->time_ns);
	} else if (event->kind == OP_TRACE_STOP || event->kind == OP_TRACE_LIMIT) {
		trace->ending = event->kind;
	}
}

static bool is_selected(const struct op_trace *trace, const struct op_trace_thread *thread,
			const struct op_trace_event *event)
{
	unsigned own = op_trace_kinds[event->kind].groups;

	if (event->time_ns < trace->since_ns ||
	    event->time_ns - event->duration_ns > trace->until_ns ||
	    (thread && !thread->is_selected))
		return false;
	return (!thread && own == 1U << OP_GROUP_TRACE) ||
	       selects_group(trace, (own & -own) | 1U << op_trace_group_of(event));
}

static void take_event(void *context, struct op_profile *profile, const struct op_segment *segment,
		       const struct op_trace_event *stored)
{
	struct op_trace *trace = context;
	struct op_trace_event event = *stored;

	trace->profile = profile;
	if (!trace->host)
		begin(trace, segment, event.time_ns);
	event.time_ns =
		OP_MAX(event.time_ns - OP_MIN(event.time_ns, trace->origin_ns), trace->end_ns);
	event.duration_ns = OP_MIN(event.duration_ns, event.time_ns);

	struct op_trace_thread *thread = thread_of(trace, &event);

	follow_trace(trace, &event);
	if (thread)
		follow_thread(trace, thread, &event);
	if (thread && event.kind == OP_TRACE_FUTEX_WAKE)
		op_trace_note_release(trace, thread, &event);
	if (!is_selected(trace, thread, &event))
		return;
	if (thread) {
		thread->was_selected = true;
		thread->blocks += event.kind == OP_TRACE_BLOCK;
		thread->preemptions += event.kind == OP_TRACE_PREEMPT;
		thread->minor_faults += event.kind == OP_TRACE_MINOR_FAULT;
		thread->major_faults += event.kind == OP_TRACE_MAJOR_FAULT;
	}
	if (trace->sink.event)
		trace->sink.event(trace->sink.context, trace, thread, &event);
}

static struct op_error *check_mark(struct op_trace_bound bound, uint64_t found_ns)
{
	return bound.kind == OP_BOUND_MARK && found_ns == NEVER
		       ? op_remedy(op_fail("the trace has no mark '%s' there", bound.mark),
				   "optrace --list --groups=user shows its marks")
		       : NULL;
}

/* Fails if the filter names a bookmark, a time or a thread that the trace does not have. */
static struct op_error *check_filter(const struct op_trace *trace)
{
	bool has_thread = !trace->filter->threads.len;

	OP_TRY(check_mark(trace->filter->since, trace->since_ns));
	OP_TRY(check_mark(trace->filter->until, trace->until_ns));
	if (trace->since_ns > OP_MIN(trace->end_ns, trace->until_ns))
		return op_remedy(op_fail("no part of the trace is in that time"),
				 "it lasts %.6f s, and times count from its start",
				 (double)trace->end_ns / OP_SECOND);
	OP_EACH (thread, trace->threads)
		has_thread |= (*thread)->was_selected || (*thread)->is_selected;
	return has_thread ? NULL
			  : op_remedy(op_fail("the trace has no such thread"),
				      "optrace --report lists their IDs and names");
}

struct op_error *op_trace_read(struct op_trace *trace, const char *session_dir,
			       const struct op_trace_filter *filter, struct op_trace_sink sink,
			       const struct op_notes *notes)
{
	struct op_profile *profile = NULL;

	*trace = (struct op_trace){ { .origin.session_dir = session_dir,
				      .group.depth = OP_DEPTH_STACKS,
				      .naming.demangle = OP_DEMANGLE_SMART,
				      .notes = notes,
				      .tap = { .context = trace, .event = take_event } },
				    .filter = filter,
				    .sink = sink };
	if (filter->set)
		op_spec_choose_set(&trace->query.select.spec, filter->set);
	struct op_error *err = op_profile_load(&trace->query, &profile);

	trace->profile = profile;
	if (err && err->errnum != ENOENT)
		return err;
	if (!err && !trace->host && profile->damage.len)
		return op_remedy(op_fail("the trace in %s is damaged: %s", session_dir,
					 profile->damage.at[0]),
				 "restore it from a copy, or record it again");
	if (op_failed(err) || !trace->host)
		return op_remedy(op_fail("there is no trace %s%sin %s",
					 filter->set ? filter->set : "", filter->set ? " " : "",
					 session_dir),
				 "record one with optrace COMMAND, or give its --session-dir");
	lose_states(trace, trace->end_ns);
	OP_EACH (thread, trace->threads)
		(*thread)->last_ns = (*thread)->has_ended ? (*thread)->last_ns : trace->end_ns;
	return check_filter(trace);
}

void op_trace_explain(const struct op_trace *trace, const struct op_notes *notes)
{
	if (*trace->description)
		op_note(notes, "note: %s", trace->description);
	if (trace->lost || trace->gap_until_ns)
		op_note(notes,
			"warning: %" PRIu64 " records were lost, so counts are too low; optrace "
			"--list marks where. Trace fewer groups",
			trace->lost);
	if (trace->ending == OP_TRACE_LIMIT)
		op_note(notes, "note: the trace ends at its --max-size");
	if (!trace->ending)
		op_note(notes,
			"note: the trace breaks off: optrace was killed, or is still running");
	OP_EACH (line, trace->profile->damage)
		op_note(notes, "warning: %s", *line);
}

void op_trace_deinit(struct op_trace *trace)
{
	op_spec_deinit(&trace->query.select.spec);
	OP_EACH (thread, trace->threads)
		free(*thread);
	free(trace->threads.at);
	free(trace->by_tid.slots);
	op_map_destroy(&trace->sites, free);
	op_map_destroy(&trace->releases, free);
	op_profile_free(trace->profile);
}
