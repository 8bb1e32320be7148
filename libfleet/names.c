#include "libfleet/names.h"

#include "libdb/format/format1.h"

#define IDS_A_QUERY 8000 /* ClickHouse takes 256 KB of SQL */
#define SEPARATOR "\n"

struct op_error *op_look_up(struct op_server *server, const struct op_lookup *lookup,
			    struct op_ids ids)
{
	OP_SORT_BY_KEY(ids);
	for (size_t first = 0; first < ids.len; first += IDS_A_QUERY) {
		OP_AUTO_FREE struct op_buffer list = { 0 };
		OP_AUTO_ANSWER struct op_answer answer = { 0 };

		for (size_t i = first; i < OP_MIN(ids.len, first + IDS_A_QUERY); i++)
			op_put_format(&list, i > first ? ",%" PRIu64 : "%" PRIu64, ids.at[i]);
		OP_TRY(op_server_ask(server, &answer, lookup->column_count,
				     "SELECT id%s FROM $%s WHERE id IN (%s) AND %s",
				     lookup->columns, lookup->table, op_buffer_text(&list),
				     lookup->condition));
		OP_EACH_ROW (row, answer)
			lookup->visit(lookup->context, row);
	}
	return NULL;
}

char *op_event_entry(const struct op_event_info *event, struct op_event_role role)
{
	return op_format(
		"%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d %d %" PRIu64 " %" PRIu64
		" %d" SEPARATOR "%s" SEPARATOR "%s" SEPARATOR "%s" SEPARATOR "%s",
		event->count, event->period, event->frequency, event->unit_mask, event->kernel,
		event->user, role.position, role.repeat, role.is_main, op_unit_name(event->unit),
		event->stand_in, event->name, event->description);
}

bool op_parse_event_entry(char *text, struct op_event_info *event, struct op_event_role *role)
{
	char *numbers = strsep(&text, SEPARATOR);

	*event = (struct op_event_info){ 0 };
	event->count = strtoull(numbers, &numbers, 10);
	event->period = strtoull(numbers, &numbers, 10);
	event->frequency = strtoull(numbers, &numbers, 10);
	event->unit_mask = strtoull(numbers, &numbers, 10);
	event->kernel = strtoull(numbers, &numbers, 10);
	event->user = strtoull(numbers, &numbers, 10);
	role->position = strtoull(numbers, &numbers, 10);
	role->repeat = strtoull(numbers, &numbers, 10);
	role->is_main = strtoull(numbers, &numbers, 10);
	const char *unit = strsep(&text, SEPARATOR);

	event->stand_in = strsep(&text, SEPARATOR);
	event->name = strsep(&text, SEPARATOR);
	event->description = text;
	if (text)
		op_format1_type_event(event, unit);
	return text;
}
