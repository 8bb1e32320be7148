#include "libpp/query/resources.h"

#include <strings.h>

static const struct {
	const char *word, *marker;
} reasons[OP_REASON_COUNT] = {
	[OP_NO_REASON] = { OP_NO_GROUP, OP_NO_GROUP },
	[OP_REASON_ASLEEP] = { "sleep", "[sleeping]" },
	[OP_REASON_RUN_QUEUE] = { "run-queue", "[waiting for a CPU]" },
	[OP_REASON_THROTTLED] = { "throttled", "[throttled by its cgroup]" },
	[OP_REASON_DISK] = { "disk", "[waiting for the disk]" },
	[OP_REASON_LOCK] = { "lock", "[waiting for a lock]" },
	[OP_REASON_NETWORK] = { "network", "[waiting for the network]" },
	[OP_REASON_PIPE] = { "pipe", "[waiting for a pipe]" },
	[OP_REASON_CHILD] = { "child", "[waiting for a child]" },
	[OP_REASON_TIMER] = { "timer", "[waiting for a timer]" },
	[OP_REASON_OTHER] = { "other", "[waiting for something else]" },
	[OP_REASON_IDLE] = { "idle", "[idle]" },
	[OP_REASON_READ] = { "read", "[read]" },
	[OP_REASON_WRITE] = { "write", "[write]" },
	[OP_REASON_SYNC] = { "sync", "[sync]" },
	[OP_REASON_ANONYMOUS] = { "anonymous", "[anonymous memory]" },
	[OP_REASON_HUGE] = { "huge-pages", "[huge pages]" },
	[OP_REASON_SHARED] = { "shared", "[shared memory]" },
	[OP_REASON_TOTAL] = { "total", "[total]" },
};

const char *op_reason_word(enum op_reason reason)
{
	return reasons[reason < OP_REASON_COUNT ? reason : OP_NO_REASON].word;
}

const char *op_reason_marker(enum op_reason reason)
{
	return reasons[reason < OP_REASON_COUNT ? reason : OP_NO_REASON].marker;
}

static bool asks_about(const struct op_query *query, enum op_group_key key)
{
	return query->group.key == key || query->select.spec.terms[op_tag_of_key(key)].text;
}

/* Returns the event that has the labels that the query asks about, or OP_EVENT_KINDS. */
static enum op_event_kind implied_kind(const struct op_query *query)
{
	const struct op_term *term = &query->select.spec.terms[OP_TAG_REASON];

	for (enum op_reason reason = OP_REASON_READ;
	     term->text && !op_term_has_name(term, op_reason_word(OP_REASON_LOCK)) &&
	     reason < OP_REASON_TOTAL;
	     reason++)
		if (op_term_has_name(term, op_reason_word(reason)))
			return reason == OP_REASON_SYNC	 ? OP_EVENT_SYNC
			       : reason > OP_REASON_SYNC ? OP_EVENT_MEMORY
							 : OP_EVENT_IO;
	if (asks_about(query, OP_KEY_FILE))
		return OP_EVENT_IO;
	return asks_about(query, OP_KEY_REASON) || asks_about(query, OP_KEY_WAKER)
		       ? OP_EVENT_SAMPLED_WAIT
		       : OP_EVENT_KINDS;
}

bool op_may_select_resources(const struct op_query *query)
{
	return query->select.spec.terms[OP_TAG_EVENT].text ||
	       (query->select.with_resources && !query->survey) ||
	       implied_kind(query) != OP_EVENT_KINDS;
}

/*
 * Resources are shown unasked only if nothing else was recorded, and syncs only if not even I/O
 * was.
 */
bool op_takes_unnamed_event(const struct op_query *query, const struct op_header *header,
			    const struct op_event_info *event)
{
	enum op_event_kind implied = implied_kind(query);

	if (op_header_has_kind(header, implied))
		return event->kind == implied;
	if (!op_is_resource(event->kind) || query->select.with_resources)
		return true;
	return op_is_in_totals(header, (size_t)(event - header->events)) &&
	       (event->kind != OP_EVENT_SYNC || !op_header_has_kind(header, OP_EVENT_IO));
}

bool op_takes_unnamed_kind(const struct op_query *query, enum op_event_kind kind)
{
	enum op_event_kind implied = implied_kind(query);

	return implied != OP_EVENT_KINDS ? kind == implied
					 : !op_is_resource(kind) || query->select.with_resources;
}

const char *op_resource_label(const struct op_tables *tables, const struct op_context *labels,
			      enum op_group_key key)
{
	uint32_t text = key == OP_KEY_FILE ? labels->file : labels->waker;

	if (key == OP_KEY_REASON)
		return op_reason_word(labels->reason);
	return text && *tables->texts.at[text - 1] ? tables->texts.at[text - 1] : OP_OTHER_GROUP;
}

/* A directory stands for all the files below it. */
bool op_term_has_label(const struct op_spec *spec, enum op_group_key key, const char *value)
{
	const struct op_term *term = &spec->terms[op_tag_of_key(key)];

	OP_EACH (word, term->values)
		if (!strcmp(*word, value) || (key == OP_KEY_REASON && !strcasecmp(*word, "all")))
			return true;
	return key == OP_KEY_FILE ? !term->text || op_term_has_path(term, value) ||
					    (*value == '/' && op_term_has_cgroup(term, value))
				  : op_term_has_name(term, value);
}
