#include "libpp/load/period.h"

#include "libpp/load/intervals.h"
#include "libpp/load/sources.h"
#include "libutil/when.h"

#include <errno.h>
#include <strings.h>

#define MARK_PREFIX "mark:"
#define MOST_MARKS_LISTED 10

static bool is_mark(const char *value)
{
	return !strncasecmp(value, MARK_PREFIX, strlen(MARK_PREFIX));
}

static bool names_a_mark(const struct op_term *term)
{
	OP_EACH (value, term->values)
		if (is_mark(*value))
			return true;
	return false;
}

static bool is_of_session(const struct op_mark *mark, const uint8_t uuid[16])
{
	return mark->text && !memcmp(mark->session_uuid, uuid, sizeof mark->session_uuid);
}

/* Two bookmarks of one session are ordered by sequence number, and all other bounds by time. */
static bool comes_before(const struct op_mark *a, const struct op_mark *b)
{
	return a->text && is_of_session(b, a->session_uuid) ? a->sequence < b->sequence
							    : a->wall_ns < b->wall_ns;
}

static struct op_error *explain_unknown_mark(const struct op_outlines *outlines)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	for (size_t i = outlines->len; i--;)
		for (size_t j = outlines->at[i].marks.len; j-- && names.len < MOST_MARKS_LISTED;)
			if (!op_list_has(&names, outlines->at[i].marks.at[j].text))
				op_list_add(&names, outlines->at[i].marks.at[j].text);
	OP_AUTO_FREE char *list = op_list_join(&names, "', '");

	return op_remedy(op_fail_as(ENOENT, "there is no such bookmark"),
			 names.len ? "the latest are '%s'; opreport --sessions lists them all"
				   : "these samples have none; opreport --sessions lists those of "
				     "saved sessions too%s",
			 list);
}

/*
 * Finds a bookmark by its exact name, or failing that in any case. Of several with that name it
 * takes the first that follows `after`, if `after` is set and one does, and otherwise the last.
 */
static struct op_error *find_mark(const struct op_outlines *outlines, const char *typed,
				  const struct op_mark *after, struct op_mark *found)
{
	int (*const matchers[])(const char *, const char *) = { strcmp, strcasecmp };

	typed += strspn(typed, " \t");
	for (size_t i = 0; i < OP_LEN(matchers) && !found->text; i++) {
		OP_EACH (outline, *outlines) {
			OP_EACH (mark, outline->marks) {
				if (matchers[i](mark->text, typed) != 0)
					continue;
				*found = *mark;
				found->text = typed;
				if (after->wall_ns && comes_before(after, mark))
					return NULL;
			}
		}
	}
	return found->text ? NULL : explain_unknown_mark(outlines);
}

static struct op_error *find_bound(const struct op_query *query, const struct op_outlines *outlines,
				   const char *value, const struct op_mark *after,
				   struct op_mark *bound)
{
	*bound = (struct op_mark){ 0 };
	return is_mark(value) ? find_mark(outlines, value + strlen(MARK_PREFIX), after, bound)
			      : op_parse_time(value, query->select.now_wall_ns, after->wall_ns,
					      &bound->wall_ns);
}

/* Terms combine with AND, so if a bound is given several times, the narrowest one holds. */
static struct op_error *find_bounds(struct op_period *period, const struct op_query *query,
				    const struct op_outlines *outlines)
{
	struct op_mark bound;

	period->until.wall_ns = UINT64_MAX;
	OP_EACH (value, query->select.spec.terms[OP_TAG_SINCE].values) {
		OP_TRY(op_wrap(find_bound(query, outlines, *value, &(struct op_mark){ 0 }, &bound),
			       "since '%s'", *value));
		if (!comes_before(&bound, &period->since))
			period->since = bound;
	}
	OP_EACH (value, query->select.spec.terms[OP_TAG_UNTIL].values) {
		OP_TRY(op_wrap(find_bound(query, outlines, *value, &period->since, &bound),
			       "until '%s'", *value));
		if (comes_before(&bound, &period->until))
			period->until = bound;
	}
	if (comes_before(&period->since, &period->until))
		return NULL;
	return op_remedy(op_fail("the period is empty: it starts at %s and ends at %s",
				 op_time_text(period->since.wall_ns).text,
				 op_time_text(period->until.wall_ns).text),
			 "make until later than since; a date alone means the start of that day");
}

/* A segment or window that merely touches an end of the period is outside it. */
static bool overlaps(const struct op_period *period, const uint8_t uuid[16],
		     const struct op_segment_name *sequences, struct op_time_range span)
{
	if (period->is_of_one_session && !is_of_session(&period->until, uuid))
		return false;
	uint64_t slack_ns = OP_MIN(OP_SEAMLESS_NS, (span.until_wall_ns - span.from_wall_ns) / 2);

	return (is_of_session(&period->since, uuid)
			? sequences->last > period->since.sequence
			: span.until_wall_ns - slack_ns >= period->since.wall_ns) &&
	       (is_of_session(&period->until, uuid)
			? sequences->first <= period->until.sequence
			: span.from_wall_ns + slack_ns < period->until.wall_ns);
}

/*
 * Returns whether a segment or window overlaps the period, and notes its time for error messages.
 */
static bool test_span(struct op_period *period, const uint8_t uuid[16],
		      const struct op_segment_name *sequences, struct op_time_range span)
{
	bool is_wanted = overlaps(period, uuid, sequences, span);

	if (!period->stored_from_wall_ns || span.from_wall_ns < period->stored_from_wall_ns)
		period->stored_from_wall_ns = span.from_wall_ns;
	period->stored_until_wall_ns = OP_MAX(period->stored_until_wall_ns, span.until_wall_ns);
	period->has_refused |= !is_wanted;
	return is_wanted;
}

bool op_period_wants_segment(struct op_period *period, const struct op_outline *outline)
{
	return test_span(period, outline->session_uuid, &outline->name,
			 (struct op_time_range){ outline->start_wall_ns, outline->end_wall_ns });
}

static bool holds(const struct op_period *period, const uint8_t uuid[16],
		  const struct op_segment_name *sequences, struct op_time_range span)
{
	return (is_of_session(&period->since, uuid) ? sequences->first > period->since.sequence
						    : span.from_wall_ns >= period->since.wall_ns) &&
	       (is_of_session(&period->until, uuid) ? sequences->last <= period->until.sequence
						    : span.until_wall_ns <= period->until.wall_ns);
}

bool op_period_holds_segment(const struct op_period *period, const struct op_outline *outline)
{
	return holds(period, outline->session_uuid, &outline->name,
		     (struct op_time_range){ outline->start_wall_ns, outline->end_wall_ns });
}

bool op_period_holds_window(const struct op_period *period, const struct op_header *header,
			    const struct op_window *window)
{
	return holds(period, header->session_uuid,
		     &(struct op_segment_name){ .first = window->first_sequence,
						.last = window->last_sequence },
		     (struct op_time_range){ window->start_wall_ns,
					     window->start_wall_ns + window->length_ns });
}

uint64_t op_period_time_in(struct op_period *period, const struct op_outline *outline)
{
	if (!op_period_wants_segment(period, outline))
		return 0;
	uint64_t inside_ns = OP_MIN(outline->end_wall_ns, period->until.wall_ns) -
			     OP_MAX(outline->start_wall_ns, period->since.wall_ns);

	return OP_MIN(inside_ns, outline->recorded_ns);
}

/* About how many intervals a timeline gets: as rows on a screen, and as bars in a chart. */
#define MOST_ROWS 60
#define MOST_BARS 150

static uint64_t choose_interval(struct op_period *period, const struct op_outlines *outlines,
				uint64_t most)
{
	uint64_t span_ns = 0, window_ns = UINT64_MAX;

	OP_EACH (outline, *outlines) {
		if (!op_period_wants_segment(period, outline))
			continue;
		span_ns += op_period_time_in(period, outline);
		window_ns = OP_MIN(window_ns, outline->longest_window_ns);
	}
	return op_timeline_interval_for(span_ns, window_ns, most);
}

struct op_error *op_period_init(struct op_period *period, struct op_profile *profile)
{
	OP_AUTO(op_outlines_deinit) struct op_outlines outlines = { 0 };
	const struct op_query *query = profile->query;
	bool needs_interval = query->group.has_timeline && !query->group.interval_ns;

	if (needs_interval || op_period_names_a_mark(&query->select.spec))
		OP_TRY(op_sources_outline(profile, &outlines));
	struct op_error *err = find_bounds(period, query, &outlines);

	if (err && err->errnum == ENOENT)
		return op_sources_hint_at_history(profile, err);
	OP_TRY(err);
	period->interval_ns =
		needs_interval
			? choose_interval(period, &outlines,
					  op_query_is_brief_timeline(query) ? MOST_ROWS : MOST_BARS)
			: query->group.interval_ns;
	profile->coverage.is_limited = query->select.spec.terms[OP_TAG_SINCE].text ||
				       query->select.spec.terms[OP_TAG_UNTIL].text ||
				       query->select.windows.session_uuid;
	period->is_of_one_session = query->select.windows.session_uuid;
	/* A range of sequence numbers is expressed as two nameless bookmarks. */
	if (query->select.windows.session_uuid) {
		period->since = (struct op_mark){ query->select.windows.first ? "" : NULL,
						  .sequence = query->select.windows.first - 1 };
		period->until =
			(struct op_mark){ "", UINT64_MAX, .sequence = query->select.windows.last };
		memcpy(period->since.session_uuid, query->select.windows.session_uuid,
		       sizeof period->since.session_uuid);
		memcpy(period->until.session_uuid, query->select.windows.session_uuid,
		       sizeof period->until.session_uuid);
	}
	return NULL;
}

void op_period_deinit(struct op_period *period)
{
	free(period->stretches.at);
}

bool op_period_take_window(struct op_period *period, struct op_profile *profile,
			   const struct op_header *header, const struct op_window *window)
{
	struct op_coverage *coverage = &profile->coverage;
	struct op_time_range span = { window->start_wall_ns,
				      window->start_wall_ns + window->length_ns };
	struct op_time_range *last =
		period->stretches.len ? &period->stretches.at[period->stretches.len - 1] : NULL;

	if (!test_span(period, header->session_uuid,
		       &(struct op_segment_name){ .first = window->first_sequence,
						  .last = window->last_sequence },
		       span) &&
	    coverage->is_limited)
		return false;
	coverage->recorded_ns += window->length_ns;
	if (header->grain)
		coverage->merged_until_wall_ns =
			OP_MAX(coverage->merged_until_wall_ns, span.until_wall_ns);
	coverage->grain = OP_MAX(coverage->grain, header->grain);
	if (last && op_distance(last->until_wall_ns, span.from_wall_ns) < OP_SEAMLESS_NS) {
		last->until_wall_ns = span.until_wall_ns;
		return true;
	}
	if (last && span.from_wall_ns < last->until_wall_ns &&
	    !memcmp(period->last_uuid, header->session_uuid, sizeof period->last_uuid))
		OP_PUSH(coverage->steps_back, { last->until_wall_ns, span.from_wall_ns });
	memcpy(period->last_uuid, header->session_uuid, sizeof period->last_uuid);
	OP_PUSH(period->stretches, span);
	return true;
}

void op_period_finish(struct op_period *period, struct op_profile *profile)
{
	struct op_coverage *coverage = &profile->coverage;

	OP_SORT_BY_KEY(period->stretches);
	OP_EACH (stretch, period->stretches) {
		if (stretch == period->stretches.at)
			coverage->span.from_wall_ns = stretch->from_wall_ns;
		else if (stretch->from_wall_ns > coverage->span.until_wall_ns + OP_SEAMLESS_NS)
			OP_PUSH(coverage->gaps,
				{ coverage->span.until_wall_ns, stretch->from_wall_ns });
		coverage->span.until_wall_ns =
			OP_MAX(coverage->span.until_wall_ns, stretch->until_wall_ns);
	}
}

struct op_error *op_period_explain_empty(const struct op_period *period,
					 const struct op_profile *profile)
{
	OP_AUTO_FREE char *from =
		period->since.wall_ns
			? op_format(" since %s", op_time_text(period->since.wall_ns).text)
			: op_strdup("");
	OP_AUTO_FREE char *until =
		period->until.wall_ns != UINT64_MAX
			? op_format(" until %s", op_time_text(period->until.wall_ns).text)
			: op_strdup("");

	return op_sources_hint_at_history(
		profile, op_remedy(op_fail("no sample files found: %s%s%s",
					   period->stretches.len ? "no sample was taken"
								 : "nothing was recorded",
					   from, until),
				   "the session holds %s to %s; opreport --timeline shows when, "
				   "and --sessions lists saved ones, for session:NAME",
				   op_time_text(period->stored_from_wall_ns).text,
				   op_time_text(period->stored_until_wall_ns).text));
}

bool op_period_names_a_mark(const struct op_spec *spec)
{
	return names_a_mark(&spec->terms[OP_TAG_SINCE]) || names_a_mark(&spec->terms[OP_TAG_UNTIL]);
}

struct op_error *op_period_bounds(const struct op_query *query, const struct op_outlines *outlines,
				  uint64_t *since_ns, uint64_t *until_ns)
{
	struct op_period period = { 0 };

	OP_TRY(find_bounds(&period, query, outlines));
	*since_ns = period.since.wall_ns;
	*until_ns = period.until.wall_ns;
	return NULL;
}
