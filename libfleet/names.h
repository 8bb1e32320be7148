/* Internal to libfleet: the dictionaries of names and stacks. An entry's ID is a hash of it. */
#pragma once

#include "libfleet/server.h"
#include "libpp/model/profile.h"

struct op_ids {
	uint64_t *at;
	size_t len, cap;
};

/*
 * Asks about each, a few thousand at a time: "SELECT id, `columns` FROM `table` WHERE `condition`".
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

/* The column image_kind holds an enum op_image_kind, or for a marker one of these. */
enum { OP_SCHEMA_CUT_MARKER = 6, OP_SCHEMA_WAIT_MARKER = 8 };

struct op_event_role {
	uint64_t position; /* among the host's events */
	uint64_t repeat;   /* how many earlier ones there have the same name */
	/* Its first of CPU time. Those of all hosts are added up, whatever their names. */
	bool is_main;
};

/* An event as the text of its entry; and back, borrowing from the text. */
char *op_event_entry(const struct op_event_info *event, struct op_event_role role);
bool op_parse_event_entry(char *text, struct op_event_info *event, struct op_event_role *role);
