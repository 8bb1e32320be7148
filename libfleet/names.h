/* Internal to libfleet: the dictionaries of names and stacks. An entry's ID is a hash of it. */
#pragma once

#include "libfleet/server.h"
#include "libpp/profile.h"

struct op_ids {
	uint64_t *at;
	size_t len, cap;
};

/* Asks about each, a few thousand at a time: "SELECT id, `columns` FROM `table` WHERE `condition`".
 */
typedef void op_row_visitor(void *context, char **row);
struct op_lookup {
	const char *table, *columns, *condition;
	size_t column_count; /* with the ID */
	op_row_visitor *visit;
	void *context;
};

struct op_error *op_look_up(struct op_server *server, const struct op_lookup *lookup,
			    struct op_ids ids);

/* An event and its position among the host's, as the text of its entry; and back, borrowing from
 * the text. */
char *op_event_entry(const struct op_event_info *event, size_t position);
bool op_parse_event_entry(char *text, struct op_event_info *event, uint64_t *position);
