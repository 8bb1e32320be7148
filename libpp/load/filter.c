#include "libpp/load/filter.h"

#include "libpp/load/frames.h"
#include "libpp/query/resources.h"

size_t op_filter_begin(struct op_filter *filter, const struct op_segment *segment)
{
	const struct op_query *query = filter->profile->query;
	const struct op_spec *spec = &query->select.spec;
	const struct op_header *header = &segment->header;
	size_t first = header->event_count;

	filter->images.len = filter->contexts.len = 0;
	for (size_t i = 0; i < header->event_count; i++) {
		const struct op_event_info *event = &header->events[i];
		op_term_set refused = op_select_event(spec, event);

		if (!op_term_has_name(&spec->terms[OP_TAG_HOST], header->machine.host))
			refused |= 1U << OP_TAG_HOST;
		/* Branch records are no samples of time, so a report must ask for them. */
		if (event->kind == OP_EVENT_BRANCH && !query->select.with_branches &&
		    !op_list_has(&spec->terms[OP_TAG_EVENT].values, event->name))
			refused = 1U << OP_TAG_EVENT;
		if (!spec->terms[OP_TAG_EVENT].text &&
		    !op_takes_unnamed_event(query, header, event))
			refused = 1U << OP_TAG_EVENT;
		if (op_query_is_brief_timeline(query) && first < i) {
			filter->profile->has_unshown_events |= !refused;
			refused |= 1U << OP_TAG_EVENT;
		}
		filter->events_refused[i] = refused;
		first = refused ? first : OP_MIN(first, i);
	}
	return first;
}

static const char *path_of(const struct op_tables *tables, struct op_code_id code)
{
	return op_image_of(tables, code)      ? tables->images.at[code.number].path
	       : code.type == OP_FRAME_SCRIPT ? tables->functions.at[code.number].file
	       : code.type == OP_FRAME_GAP    ? OP_NO_SCRIPT_PATH
					      : op_marker_path(code);
}

/* Returns the image terms that the code's path matches. Only native images are cached. */
static op_term_set matches_of(struct op_filter *filter, struct op_code_id code, const char *path)
{
	struct op_cached_terms once = { 0 };
	struct op_cached_terms *known =
		code.type == OP_FRAME_NATIVE || code.type == OP_FRAME_FUNCTION
			? &filter->images.at[code.number]
			: &once;

	if (!known->is_known)
		*known = (struct op_cached_terms){ op_select_path_matches(
							   &filter->profile->query->select.spec,
							   path, filter->profile->matches_loosely),
						   .is_known = true };
	return known->terms;
}

static struct op_process_info process_of(struct op_filter *filter, const struct op_tables *tables,
					 const struct op_context *labels)
{
	struct op_process_info process =
		labels->process && labels->process <= tables->processes.len
			? tables->processes.at[labels->process - 1]
			: op_guess_process(tables->images.at[labels->application].path,
					   tables->texts.at[labels->cgroup],
					   &filter->profile->strings);

	process.pid = labels->tgid == OP_MERGED ? process.pid : labels->tgid;
	return process;
}

static op_term_set test_context(struct op_filter *filter, const struct op_tables *tables,
				const struct op_context *labels)
{
	const struct op_spec *spec = &filter->profile->query->select.spec;
	op_term_set refused = op_select_context(spec, labels, tables->texts.at[labels->cgroup]);

	for (enum op_group_key key = OP_KEY_REASON; key < OP_GROUP_KEYS; key++) {
		const char *value = op_resource_label(tables, labels, key);

		if (!op_term_has_label(spec, key, value))
			refused |= 1U << op_tag_of_key(key);
		if (refused && !filter->events_refused[labels->event] &&
		    labels->reason != OP_REASON_TOTAL)
			op_holdings_add_label(&filter->holdings, key, value);
	}
	if (!spec->terms[OP_TAG_TGID].text && !op_spec_process_term(spec))
		return refused;
	struct op_process_info process = process_of(filter, tables, labels);

	op_holdings_add_process(&filter->holdings, &process);
	refused |= op_select_process(spec, &process);
	/* The idle task's PID is 0, which for a process means that it has none. */
	if (!labels->tgid && op_term_has_number(&spec->terms[OP_TAG_TGID], 0, true))
		refused &= ~(1U << OP_TAG_TGID);
	return refused;
}

const char *op_filter_owner(struct op_filter *filter, const struct op_segment *segment,
			    uint32_t context)
{
	const char **owner = &filter->contexts.at[context].owner;

	if (!*owner) {
		const struct op_context *labels = &segment->tables.contexts.at[context];
		enum op_group_key key = filter->profile->query->group.key;
		struct op_process_info process = process_of(filter, &segment->tables, labels);
		const struct op_grouping *by = &filter->profile->query->group;
		uint32_t label = labels->file ? labels->file : labels->waker;
		OP_AUTO_FREE char *name =
			by->name_group
				? by->name_group(by->naming_context, &process,
						 label ? segment->tables.texts.at[label - 1] : NULL)
			: key < OP_PROCESS_KEYS
				? op_group_of_process(&process, key)
				: op_strdup(op_resource_label(&segment->tables, labels, key));

		*owner = op_strings_add(&filter->profile->strings, name);
	}
	return *owner;
}

op_term_set op_filter_refusals(struct op_filter *filter, const struct op_segment *segment,
			       uint32_t context, struct op_code_id owner, struct op_code_id leaf)
{
	const struct op_tables *tables = &segment->tables;
	const struct op_context *labels = &tables->contexts.at[context];
	const char *application = path_of(tables, owner), *image = path_of(tables, leaf);

	OP_EXTEND(filter->images, tables->images.len);
	OP_EXTEND(filter->contexts, tables->contexts.len);
	struct op_cached_terms *known = &filter->contexts.at[context];

	if (!known->is_known)
		*known = (struct op_cached_terms){ test_context(filter, tables, labels),
						   .is_known = true };
	return known->terms | filter->events_refused[labels->event] |
	       op_select_image(filter->profile->query, matches_of(filter, owner, application),
			       matches_of(filter, leaf, image), application != image);
}

bool op_filter_selects(struct op_filter *filter, const struct op_segment *segment, uint32_t context,
		       struct op_code_id owner, struct op_code_id leaf)
{
	const struct op_tables *tables = &segment->tables;
	const struct op_context *labels = &tables->contexts.at[context];
	const char *host = segment->header.machine.host;
	struct op_holdings *holdings = &filter->holdings;
	op_term_set refused = op_filter_refusals(filter, segment, context, owner, leaf);

	holdings->samples++;
	holdings->satisfied |= ~refused;
	/* This is true if at most one term refused the group. */
	if (!(refused & (refused - 1)))
		holdings->lone_refusals |= refused;
	if (refused >> OP_TAG_HOST & 1 && !op_list_has(&holdings->held[OP_TAG_HOST], host))
		op_list_add(&holdings->held[OP_TAG_HOST], host);
	if (refused && !filter->profile->rows.len)
		op_holdings_add(holdings, &segment->header.events[labels->event], labels,
				tables->texts.at[labels->cgroup], path_of(tables, owner),
				path_of(tables, leaf));
	return !refused;
}

void op_filter_deinit(struct op_filter *filter)
{
	op_holdings_deinit(&filter->holdings);
	free(filter->images.at);
	free(filter->contexts.at);
}
