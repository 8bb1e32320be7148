/*
 * Internal to libfleet: the server's two dictionaries. The table `names` has events, cgroups,
 * applications and symbols, and the table `stacks` has lists of symbols. Samples refer to an entry
 * by its ID, which is a hash of its contents, so all hosts agree on it.
 */
#pragma once

#include "libfleet/server.h"
#include "libpp/model/profile.h"

struct op_ids {
	uint64_t *at;
	size_t len, cap;
};

/* Is called for each row, whose first cell is the ID. */
typedef void op_row_visitor(void *context, char **row);
/* The query "SELECT id`columns` FROM `table` WHERE id IN (...) AND `condition`". */
struct op_lookup {
	const char *table, *columns, *condition; /* `columns` is empty, or starts with a comma. */
	size_t column_count;			 /* It includes the ID. */
	op_row_visitor *visit;
	void *context;
};

/* Runs the query for `ids`, a few thousand at a time. It sorts `ids` in place. */
struct op_error *op_look_up(struct op_server *server, const struct op_lookup *lookup,
			    struct op_ids ids);

/*
 * The column image_kind holds an enum op_image_kind, or one of these for a frame that only marks a
 * cut stack or a wait.
 */
enum { OP_SCHEMA_CUT_MARKER = 6, OP_SCHEMA_WAIT_MARKER = 8 };

/* An event's role on its host. It decides which events of other hosts it is added to. */
struct op_event_role {
	uint64_t position; /* Its position among the host's events. */
	uint64_t repeat;   /* How many of the host's earlier events have the same name. */
	/*
	 * It is the host's first event of CPU time. Such events add up across hosts whatever their
	 * names, if the kernel sampled the same event.
	 */
	bool is_main;
};

/* Encodes an event as the text of its dictionary entry. The caller frees the text. */
char *op_event_entry(const struct op_event_info *event, struct op_event_role role);
/* Decodes such a text in place, and borrows from it. Returns false if it is malformed. */
bool op_parse_event_entry(char *text, struct op_event_info *event, struct op_event_role *role);

/*
 * Encodes who ran an application, for its dictionary entry: no PID and no arguments. The text is ""
 * if processes were not recorded. The caller frees it. It suits `name_group` of a query.
 */
char *op_process_entry(void *unused, const struct op_process_info *process, const char *label);
/* Decodes such a text in place, and borrows from it. Returns false if it is malformed or empty. */
bool op_parse_process_entry(char *text, struct op_process_info *process);
