/*
 * A ClickHouse server, and opscope's tables in it; doc/fleet.md has the schema. Texts go into a
 * query and come out of it in hex, so that they are always data, and anything else in a reply is an
 * error.
 */
#pragma once

#include "libfleet/http.h"
#include "libutil/clock.h"

#define OP_FLEET_SCHEMA 1
#define OP_SLOT_NS (5 * OP_MINUTE) /* a batch's windows all begin in one */
#define OP_BATCH_SLOT_SHIFT                                                                        \
	40 /* a batch's ID is its slot, 24 random bits, and 16 of its session's */
#define OP_NAME_REFRESH_DAYS 7

enum op_name_kind { OP_NAME_EVENT = 1, OP_NAME_CGROUP, OP_NAME_APPLICATION, OP_NAME_SYMBOL };

/* Zeroed is closed. */
struct op_server {
	struct op_http http;
	char *database;
	/* After `op_server_check`. */
	uint64_t ttl_days;
	const char *local; /* what follows a table's name for each shard's own part of it */
	bool expires_by_itself;
};

/* The cells of a reply, row after row. Zeroed is empty. */
struct op_answer {
	struct op_buffer text;
	OP_VEC(char *) cells;
	size_t columns;
};

#define OP_AUTO_ANSWER OP_AUTO(op_answer_deinit)
#define OP_EACH_ROW(row, answer)                                                                   \
	for (char **row = (answer).cells.at; row && row < (answer).cells.at + (answer).cells.len;  \
	     row += (answer).columns)

/* The URL's ?database= chooses one other than "opscope". */
struct op_error *op_server_open(struct op_server *server, const struct op_address *address,
				const struct op_notes *notes);
void op_server_close(struct op_server *server);

/* In SQL, a "$" stands for the database and a dot. With `columns` 0, it is a statement. */
struct op_error *op_server_ask(struct op_server *server, struct op_answer *answer, size_t columns,
			       const char *format, ...) OP_PRINTF(4);
/* `rows` are RowBinary. With none, nothing is sent. */
struct op_error *op_server_insert(struct op_server *server, const char *table_and_columns,
				  const struct op_buffer *rows);
void op_put_sql_text(struct op_buffer *out, const char *text);
bool op_is_sql_name(const char *name);

/* Splits `answer->text`. Returns NULL, or where it stops being a table of that many columns. */
const char *op_answer_split(struct op_answer *answer, size_t columns);
uint64_t op_cell_number(const char *cell);
char *op_cell_text(char *cell); /* Decodes it in place, so only once. */
void op_answer_deinit(struct op_answer *answer);

/* In schema.c. `cluster` may be NULL. A `ttl_days` of 0 keeps what is there, or is the default. */
struct op_error *op_server_create(struct op_server *server, const char *cluster, uint64_t ttl_days);
struct op_error *op_server_check(struct op_server *server);
struct op_error *
op_server_expire(struct op_server *server); /* For one that is too old to do so itself. */
