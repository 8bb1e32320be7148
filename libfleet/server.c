#include "libfleet/server.h"

#include <errno.h>

#define DATABASE_KEY "database="
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define CELL_LETTERS "0123456789ABCDEF"

bool op_is_sql_name(const char *name)
{
	return *name && !name[strspn(name, NAME_LETTERS)];
}

struct op_error *op_server_open(struct op_server *server, const struct op_address *address,
				const struct op_notes *notes)
{
	OP_TRY(op_http_open(&server->http, address, notes));
	const char *query = server->http.query;

	server->database =
		op_strdup(!*query				? "opscope"
			  : op_starts_with(query, DATABASE_KEY) ? query + strlen(DATABASE_KEY)
								: "");
	return op_is_sql_name(server->database)
		       ? NULL
		       : op_remedy(op_fail("the URL's query is not the name of a database"),
				   "leave it out, or write ?database=NAME, with letters, digits "
				   "and _");
}

void op_server_close(struct op_server *server)
{
	op_http_close(&server->http);
	free(server->database);
}

void op_put_sql_text(struct op_buffer *out, const char *text)
{
	op_put_format(out, "unhex('");
	for (; *text; text++)
		op_put_format(out, "%02X", (uint8_t)*text);
	op_put_format(out, "')");
}

static struct op_error *explain(const struct op_server *server, long status, const char *said)
{
	const char *exception = strstr(said, "Code: ");
	unsigned long code = exception ? strtoul(exception + strlen("Code: "), NULL, 10) : 0;
	/* An unknown user, a wrong or missing password, a refused address; and all of those. */
	bool is_login = (code >= 192 && code <= 195) || code == 516;
	struct op_error *err = op_http_status_error(&server->http,
						    is_login		    ? 401
						    : code && status == 403 ? 400
									    : status,
						    exception ? exception : said);

	if (code == 60 || code == 81) {
		err->errnum = ENOENT;
		return op_remedy(op_wrap(err, "opscope's tables are missing"),
				 "create them with oppush --init, on each server");
	}
	if (code == 279)
		return op_remedy(
			op_wrap(err, "a shard cannot be reached, or has no tables"),
			"see that each server of the cluster runs, and has had oppush --init");
	if (code == 164 || code == 497 || code == 291) {
		err->errnum = EACCES;
		return op_remedy(err, "give the user the right to do that in the database %s",
				 server->database);
	}
	return status == 200 && !exception
		       ? op_remedy(err, "check that the URL is that of ClickHouse's HTTP interface")
		       : err;
}

const char *op_answer_split(struct op_answer *answer, size_t columns)
{
	answer->columns = columns;
	answer->cells.len = 0;
	for (char *line = op_buffer_text(&answer->text), *end = line + answer->text.len, *at;
	     line < end; line = at) {
		at = line;
		for (size_t i = 0; i < columns; i++) {
			at += strspn(at, CELL_LETTERS);
			if (*at++ != (i + 1 < columns ? '\t' : '\n'))
				return line;
		}
		if (!columns)
			return line;
		for (char *cell = line; cell < at; cell += strlen(cell) + 1) {
			cell[strcspn(cell, "\t\n")] = '\0';
			OP_PUSH(answer->cells, cell);
		}
	}
	return NULL;
}

static char *with_database(const struct op_server *server, const char *sql)
{
	struct op_buffer out = { 0 };

	for (const char *mark; (mark = strchr(sql, '$')); sql = mark + 1) {
		op_put(&out, sql, (size_t)(mark - sql));
		op_put_format(&out, "`%s`.", server->database);
	}
	op_put(&out, sql, strlen(sql));
	return op_buffer_text(&out);
}

static struct op_error *exchange(struct op_server *server, struct op_post *post,
				 struct op_answer *answer, size_t columns)
{
	struct op_error *err = op_http_post(&server->http, post);

	free(answer->text.at);
	answer->text = post->reply;
	/* A newer server breaks the connection off after such a message. */
	if (err && !strstr(op_buffer_text(&answer->text), "Code: "))
		return err;
	op_error_free(err);
	const char *stray = post->status == 200 ? op_answer_split(answer, columns)
						: op_buffer_text(&answer->text);

	return stray ? explain(server, post->status, stray) : NULL;
}

struct op_error *op_server_ask(struct op_server *server, struct op_answer *answer, size_t columns,
			       const char *format, ...)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	OP_AUTO_ANSWER struct op_answer unwanted = { 0 };
	va_list args;

	va_start(args, format);
	op_put_arguments(&text, format, args);
	va_end(args);
	op_put_format(&text, "%s", columns ? " FORMAT TabSeparated" : "");
	OP_AUTO_FREE char *sql = with_database(server, op_buffer_text(&text));

	return exchange(
		server,
		&(struct op_post){ "/", "text/plain", .body = op_cursor_over(sql, strlen(sql)) },
		answer ? answer : &unwanted, columns);
}

/*
 * A server may be set to buffer inserts and answer at once, and so may a Distributed table. A batch
 * could then count before its rows had arrived. A server refuses a setting that it does not know.
 */
static struct op_error *choose_insert_settings(struct op_server *server)
{
	OP_AUTO_ANSWER struct op_answer known = { 0 };

	OP_TRY(op_server_ask(server, &known, 1,
			     "SELECT 1 FROM system.settings WHERE name = 'wait_for_async_insert'"));
	server->insert_settings = known.cells.len ? "wait_for_async_insert=1&" : "";
	return NULL;
}

struct op_error *op_server_insert(struct op_server *server, const char *table_and_columns,
				  const struct op_buffer *rows)
{
	OP_AUTO_FREE char *sql = op_format("INSERT INTO `%s`.%s FORMAT RowBinary", server->database,
					   table_and_columns);
	OP_AUTO_FREE struct op_buffer path = { 0 };
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	if (!rows->len)
		return NULL;
	OP_TRY(server->insert_settings ? NULL : choose_insert_settings(server));
	op_put_format(&path, "/?%s%squery=", server->insert_settings,
		      *server->local ? "insert_distributed_sync=1&" : "");
	op_put_percent_encoded(&path, sql, "_.");
	return exchange(server,
			&(struct op_post){ op_buffer_text(&path), "application/octet-stream",
					   op_buffer_cursor(rows), .compresses = true },
			&answer, 0);
}

uint64_t op_cell_next(char **cell)
{
	uint64_t number = strtoull(*cell, cell, 10);

	*cell += **cell != '\0';
	return number;
}

uint64_t op_cell_number(const char *cell)
{
	return strtoull(cell, NULL, 10);
}

char *op_cell_text(char *cell)
{
	char *to = cell;

	for (const char *at = cell; at[0] && at[1]; at += 2)
		*to++ = (char)(((at[0] & 15) + (at[0] >> 6) * 9) << 4 |
			       ((at[1] & 15) + (at[1] >> 6) * 9));
	*to = '\0';
	return cell;
}

void op_answer_deinit(struct op_answer *answer)
{
	free(answer->text.at);
	free(answer->cells.at);
}
