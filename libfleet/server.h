/*
 * A ClickHouse server, and opscope's tables in it; doc/fleet.md has the schema. Texts go into a
 * query and come out of it in hex. So a text can never be taken for SQL, and a reply that holds
 * anything but numbers and hex is an error.
 */
#pragma once

#include "libfleet/http.h"
#include "libutil/clock.h"

/*
 * Schema 2 only adds tables to schema 1, whose senders and readers go on working. Those refuse a
 * higher number in `meta`, so that stays 1, and the last of the new tables tells the two apart.
 */
#define OP_FLEET_SCHEMA 2
#define OP_FLEET_LEAST_SCHEMA 1
#define OP_FLEET_MIGRATION_REMEDY "run oppush --init once, which adds tables and changes none"
/*
 * Wall-clock time is divided into slots. A batch is a run of one host's windows that begin in the
 * same slot.
 */
#define OP_SLOT_NS (5 * OP_MINUTE)
/* From the top, a batch's ID has its slot, 24 random bits, and 16 bits of its session's hash. */
#define OP_BATCH_SLOT_SHIFT 40
/* A dictionary entry of this age is sent again, so that it outlives the samples that need it. */
#define OP_NAME_REFRESH_DAYS 7

/* The column `kind` of the table `names`. The numbers are stored. */
enum op_name_kind { OP_NAME_EVENT = 1, OP_NAME_CGROUP, OP_NAME_APPLICATION, OP_NAME_SYMBOL };

/* A zeroed server is closed. */
struct op_server {
	struct op_http http;
	char *database;
	/* op_server_check sets the rest. */
	uint64_t ttl_days; /* How long samples are kept. */
	/* The suffix that names a shard's own part of a table; "" with no shards. */
	const char *local;
	/* The tables have a TTL, which an old ClickHouse does not support. */
	bool expires_by_itself;
	unsigned schema;

	const char
		*insert_settings; /* What each insert asks for in its URL; NULL until the first. */
};

/* The cells of a reply, row after row. They point into `text`. A zeroed answer is empty. */
struct op_answer {
	struct op_buffer text;
	OP_VEC(char *) cells;
	size_t columns;
};

#define OP_AUTO_ANSWER OP_AUTO(op_answer_deinit)
#define OP_EACH_ROW(row, answer)                                                                   \
	for (char **row = (answer).cells.at; row && row < (answer).cells.at + (answer).cells.len;  \
	     row += (answer).columns)

/* Sets up a zeroed server. The database is "opscope", unless the URL has ?database=NAME. */
struct op_error *op_server_open(struct op_server *server, const struct op_address *address,
				const struct op_notes *notes);
void op_server_close(struct op_server *server);

/*
 * Runs SQL, in which "$" stands for the database's name and a dot. The reply must have `columns`
 * columns. For a statement with no result, `columns` is 0 and `answer` may be NULL.
 */
struct op_error *op_server_ask(struct op_server *server, struct op_answer *answer, size_t columns,
			       const char *format, ...) OP_PRINTF(4);
/* Inserts `rows`, which are in ClickHouse's RowBinary format. With no rows, it sends nothing. */
struct op_error *op_server_insert(struct op_server *server, const char *table_and_columns,
				  const struct op_buffer *rows);
/* Appends an SQL expression whose value is `text`. */
void op_put_sql_text(struct op_buffer *out, const char *text);
/* Whether the name is not empty, and has only letters, digits, "_" and "-". */
bool op_is_sql_name(const char *name);

/* Splits `answer->text` into cells. Returns NULL, or the first line that is not a valid row. */
const char *op_answer_split(struct op_answer *answer, size_t columns);
/* The SQL for an array of numbers as one cell, which `op_cell_next` then takes apart. */
#define OP_SQL_LIST(array) "arrayStringConcat(arrayMap(item -> toString(item), " array "), 'F')"
/* Returns the next number of such a cell, or 0 if `**cell` is its end. */
uint64_t op_cell_next(char **cell);
uint64_t op_cell_number(const char *cell);
/* Decodes a cell of hex in place, so it may be called only once for each cell. */
char *op_cell_text(char *cell);
void op_answer_deinit(struct op_answer *answer);

/*
 * The rest is in schema.c. The first creates whatever tables are missing, sharded over `cluster`
 * unless that is NULL. A `ttl_days` of 0 keeps the present TTL, or takes the default.
 */
struct op_error *op_server_create(struct op_server *server, const char *cluster, uint64_t ttl_days);
/* Reads the tables' settings. The error's errnum is ENOENT if the tables are missing. */
struct op_error *op_server_check(struct op_server *server);
/* Drops the expired data, if the server is too old to do so itself. */
struct op_error *op_server_expire(struct op_server *server);
