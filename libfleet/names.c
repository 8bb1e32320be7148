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
	OP_AUTO_FREE char *type = op_is_resource(event->kind)
					  ? op_format(" %u %u", event->kind, event->unit)
					  : op_strdup("");

	return op_format(
		"%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d %d %" PRIu64 " %" PRIu64
		" %d%s" SEPARATOR "%s" SEPARATOR "%s" SEPARATOR "%s" SEPARATOR "%s",
		event->count, event->period, event->frequency, event->unit_mask, event->kernel,
		event->user, role.position, role.repeat, role.is_main, type,
		op_unit_name(event->unit), event->stand_in, event->name, event->description);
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
	/* Only a resource has these two. Any other event's follow from its name and its unit's. */
	uint64_t kind = strtoull(numbers, &numbers, 10),
		 unit_number = strtoull(numbers, &numbers, 10);
	const char *unit = strsep(&text, SEPARATOR);

	event->stand_in = strsep(&text, SEPARATOR);
	event->name = strsep(&text, SEPARATOR);
	event->description = text;
	if (text)
		op_format1_type_event(event, unit);
	if (kind && kind < OP_EVENT_KINDS && unit_number < OP_UNITS) {
		event->kind = (enum op_event_kind)kind;
		event->unit = (enum op_unit)unit_number;
	}
	return text;
}

char *op_process_entry(void *unused, const struct op_process_info *process, const char *label)
{
	(void)unused, (void)label;
	if (!process->start_wall_ns && !strcmp(process->job, OP_UNKNOWN_NAME) &&
	    process->uid == UINT32_MAX)
		return op_strdup("");
	char *texts[] = { op_strdup(process->name), op_strdup(process->user),
			  op_strdup(process->cgroup), op_strdup(process->container),
			  op_strdup(process->job) };
	struct op_buffer entry = { 0 };

	op_put_format(&entry, "%u", process->uid);
	for (size_t i = 0; i < OP_LEN(texts); i++) {
		for (char *at = texts[i]; (at = strchr(at, *SEPARATOR));)
			*at = ' ';
		op_put_format(&entry, SEPARATOR "%s", texts[i]);
		free(texts[i]);
	}
	return op_buffer_text(&entry);
}

bool op_parse_process_entry(char *text, struct op_process_info *process)
{
	*process = op_unknown_process;
	process->uid = (uint32_t)strtoul(strsep(&text, SEPARATOR), NULL, 10);
	process->name = strsep(&text, SEPARATOR);
	process->user = strsep(&text, SEPARATOR);
	process->cgroup = strsep(&text, SEPARATOR);
	process->container = strsep(&text, SEPARATOR);
	process->job = text;
	return text;
}
