/*
 * How a query selects the events of resources, and their labels: the reason, the file and the
 * waker.
 */
#pragma once

#include "libpp/query/query.h"

/* What a label is shown as if it is unknown, or is one of too many. */
#define OP_OTHER_GROUP "[other]"

/* Returns the word for a reason in terms and groups, such as "lock". */
const char *op_reason_word(enum op_reason reason);
/* Returns the marker at the leaf of a stack, such as "[waiting for a lock]". */
const char *op_reason_marker(enum op_reason reason);
/* Whether a report without stacks charges the amount to its marker, since no code is to blame. */
static inline bool op_is_charged_to_marker(enum op_reason reason)
{
	return reason == OP_REASON_RUN_QUEUE || reason == OP_REASON_THROTTLED;
}

/* Whether the query may take a resource from a recording that also has other events. */
bool op_may_select_resources(const struct op_query *query);
/* Whether a query that names no event takes this event of the header. */
bool op_takes_unnamed_event(const struct op_query *query, const struct op_header *header,
			    const struct op_event_info *event);
/* The same for a fleet, which is taken to have every kind of event. */
bool op_takes_unnamed_kind(const struct op_query *query, enum op_event_kind kind);
/* Returns the value of a key from OP_KEY_REASON on, which is borrowed. */
const char *op_resource_label(const struct op_tables *tables, const struct op_context *labels,
			      enum op_group_key key);
/* Returns whether the term of such a key accepts the value. An absent one does. */
bool op_term_has_label(const struct op_spec *spec, enum op_group_key key, const char *value);
