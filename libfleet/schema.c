/* The tables. The SQL is what both ClickHouse 18.16 and today's take. */
#include "libfleet/server.h"

#include <errno.h>

#define DEFAULT_TTL_DAYS 30
#define FIRST_VERSION_WITH_TTL 20

#define BY_DAY "MergeTree PARTITION BY day ORDER BY "
#define BY_ID "ReplacingMergeTree(day) ORDER BY id"
#define BY_SESSION "batch % 65536" /* a session's batches and their rows are on one shard */

static const struct table {
	const char *name, *columns, *engine, *shard_key;
	bool is_dictionary;
	unsigned schema; /* The one that added it. */
} tables[] = {
	{ "names",
	  "id UInt64, day Date, kind UInt8, name String, linkage String, image String, image_kind "
	  "UInt8, unnamed UInt8",
	  BY_ID, "id", true, 1 },
	{ "stacks", "id UInt64, day Date, frames Array(UInt64)", BY_ID, "id", true, 1 },
	{ "samples",
	  "day Date, batch UInt64, host String, start_ns UInt64, length_ns UInt64, event UInt64, "
	  "cgroup UInt64, application UInt64, "
	  "symbol UInt64, stack UInt64, samples UInt64, weight UInt64",
	  BY_DAY "batch", BY_SESSION, false, 1 },
	{ "totals",
	  "day Date, batch UInt64, host String, start_ns UInt64, event UInt64, cgroup UInt64, "
	  "application UInt64, symbol UInt64, "
	  "samples UInt64, weight UInt64",
	  BY_DAY "batch", BY_SESSION, false, 1 },
	{ "batches",
	  "day Date, batch UInt64, host String, session UInt64, boot UInt64, first_window UInt64, "
	  "last_window UInt64, start_ns UInt64, "
	  "end_ns UInt64, labels Array(String), cpu_model String, cpus UInt32, khz UInt32, "
	  "stack_depth UInt32, grain UInt8, "
	  "starts Array(UInt64), lengths Array(UInt64), marks Array(String), mark_times "
	  "Array(UInt64), "
	  "loss_starts Array(UInt64), loss_events Array(UInt64), losses Array(UInt64), missed "
	  "UInt64, replaces Array(UInt64)",
	  BY_DAY "(session, first_window)", BY_SESSION, false, 1 },
	{ "amounts",
	  "day Date, batch UInt64, host String, start_ns UInt64, length_ns UInt64, event UInt64, "
	  "cgroup UInt64, application UInt64, symbol UInt64, stack UInt64, samples UInt64, weight "
	  "UInt64, "
	  "reason UInt8, is_given_back UInt8",
	  BY_DAY "(batch, event)", BY_SESSION, false, 2 },
	{ "metrics",
	  "day Date, batch UInt64, host String, start_ns UInt64, length_ns UInt64, cycles UInt64, "
	  "busy_ns UInt64, measured_ns UInt64, present UInt64, figures Array(UInt64), peaks "
	  "Array(UInt64)",
	  BY_DAY "batch", BY_SESSION, false, 2 },
	{ "findings",
	  "day Date, session UInt64, host String, labels Array(String), id UInt64, start_ns "
	  "UInt64, "
	  "end_ns UInt64, document String",
	  BY_DAY "(session, end_ns)", "session % 65536", false, 2 },
	{ "judgements",
	  "day Date, session UInt64, host String, labels Array(String), start_ns UInt64, end_ns "
	  "UInt64, "
	  "found Array(UInt64), replaces Array(UInt64)",
	  BY_DAY "(session, end_ns)", "session % 65536", false, 2 },
};

/* A name is sent again when it is a week old, and so outlives every sample that has it. */
static uint64_t days_kept(const struct table *table, uint64_t ttl_days)
{
	return ttl_days + 1 + (table->is_dictionary ? OP_NAME_REFRESH_DAYS + 1 : 0);
}

struct op_error *op_server_check(struct op_server *server)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_ask(server, &answer, 4,
			     "SELECT version, ttl_days, is_sharded, has_ttl FROM $meta ORDER BY "
			     "version DESC, made_ns DESC LIMIT 1"));
	char **row = answer.cells.at;

	if (!row)
		return op_remedy(op_fail_as(ENOENT, "opscope's tables at %s are not complete",
					    server->http.url),
				 "create them with oppush --init");
	if (op_cell_number(row[0]) > OP_FLEET_SCHEMA)
		return op_remedy(
			op_fail_as(EPROTO,
				   "the tables at %s have schema %s, and this release knows %d",
				   server->http.url, row[0], OP_FLEET_SCHEMA),
			"install a newer opscope here");
	server->ttl_days = op_cell_number(row[1]);
	server->local = op_cell_number(row[2]) ? "_local" : "";
	server->expires_by_itself = op_cell_number(row[3]);
	OP_TRY(op_server_ask(server, &answer, 1, "EXISTS TABLE $%s",
			     tables[OP_LEN(tables) - 1].name));
	server->schema = answer.cells.len && op_cell_number(*answer.cells.at)
				 ? OP_FLEET_SCHEMA
				 : OP_FLEET_LEAST_SCHEMA;
	return NULL;
}

static struct op_error *create_table(struct op_server *server, const struct table *table,
				     const char *cluster, bool is_change)
{
	OP_AUTO_FREE char *ttl =
		op_format("TTL day + %" PRIu64, days_kept(table, server->ttl_days));

	/* Names are looked up one by one, and each lookup reads a granule. */
	OP_TRY(op_server_ask(server, NULL, 0,
			     "CREATE TABLE IF NOT EXISTS $%s%s (%s) ENGINE = %s %s SETTINGS "
			     "index_granularity = %d",
			     table->name, server->local, table->columns, table->engine,
			     server->expires_by_itself ? ttl : "",
			     table->is_dictionary ? 256 : 8192));
	if (is_change && server->expires_by_itself)
		OP_TRY(op_server_ask(server, NULL, 0, "ALTER TABLE $%s%s MODIFY %s", table->name,
				     server->local, ttl));
	return !cluster ? NULL
			: op_server_ask(server, NULL, 0,
					"CREATE TABLE IF NOT EXISTS $%s (%s) ENGINE = "
					"Distributed('%s', '%s', '%s_local', %s)",
					table->name, table->columns, cluster, server->database,
					table->name, table->shard_key);
}

static struct op_error *check_cluster(struct op_server *server, const char *cluster)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	if (op_is_sql_name(cluster))
		OP_TRY(op_server_ask(server, &answer, 1,
				     "SELECT shard_num FROM system.clusters WHERE cluster = '%s'",
				     cluster));
	return answer.cells.len
		       ? NULL
		       : op_remedy(op_fail("%s has no cluster '%s'", server->http.url, cluster),
				   "give one of those in its remote_servers");
}

struct op_error *op_server_create(struct op_server *server, const char *cluster, uint64_t ttl_days)
{
	OP_AUTO_ANSWER struct op_answer version = { 0 };
	struct op_error *err = op_server_check(server);

	if (err && err->errnum != ENOENT)
		return err;
	bool exists = !op_failed(err);

	if (exists && !*server->local != !cluster)
		return op_remedy(op_fail("the tables are there already, %s shards",
					 cluster ? "without" : "over"),
				 "give --cluster as it was, or another ?database=NAME in the URL");
	OP_TRY(cluster ? check_cluster(server, cluster) : NULL);
	OP_TRY(op_server_ask(server, &version, 1, "SELECT hex(version())"));
	if (!version.cells.len)
		return op_remedy(op_fail("%s does not say its version", server->http.url),
				 "check that the URL is that of ClickHouse's HTTP interface");
	server->expires_by_itself =
		op_cell_number(op_cell_text(*version.cells.at)) >= FIRST_VERSION_WITH_TTL;
	server->local = cluster ? "_local" : "";
	server->ttl_days = ttl_days ? ttl_days : exists ? server->ttl_days : DEFAULT_TTL_DAYS;
	OP_TRY(op_server_ask(server, NULL, 0, "CREATE DATABASE IF NOT EXISTS `%s`",
			     server->database));
	for (size_t i = 0; i < OP_LEN(tables); i++)
		OP_TRY(create_table(server, &tables[i], cluster, exists));
	OP_TRY(op_server_ask(server, NULL, 0,
			     "CREATE TABLE IF NOT EXISTS $meta (version UInt32, made_ns UInt64, "
			     "ttl_days UInt32, is_sharded UInt8, "
			     "has_ttl UInt8) ENGINE = MergeTree ORDER BY version"));
	return op_server_ask(server, NULL, 0,
			     "INSERT INTO $meta VALUES (%d, %" PRIu64 ", %" PRIu64 ", %d, %d)",
			     OP_FLEET_LEAST_SCHEMA, op_clock_ns(CLOCK_REALTIME), server->ttl_days,
			     !!cluster, server->expires_by_itself);
}

/* By the server's clock, so that one host with a wrong date cannot empty the tables. */
struct op_error *op_server_expire(struct op_server *server)
{
	for (size_t i = OP_LEN(tables); !server->expires_by_itself && i--;) {
		const struct table *table = &tables[i];
		uint64_t kept = days_kept(table, server->ttl_days);
		OP_AUTO_ANSWER struct op_answer days = { 0 };

		if (table->schema > server->schema)
			continue;
		OP_TRY(op_server_ask(server, &days, 1,
				     "SELECT DISTINCT hex(toString(day)) FROM $%s%s WHERE day < "
				     "today() - %" PRIu64,
				     table->name, server->local, kept));
		if (table->is_dictionary && days.cells.len)
			OP_TRY(op_server_ask(
				server, NULL, 0,
				"ALTER TABLE $%s%s DELETE WHERE day < today() - %" PRIu64,
				table->name, server->local, kept));
		for (size_t j = 0; !table->is_dictionary && j < days.cells.len; j++) {
			const char *day = op_cell_text(days.cells.at[j]);

			if (op_is_sql_name(day))
				OP_TRY(op_server_ask(server, NULL, 0,
						     "ALTER TABLE $%s%s DROP PARTITION '%s'",
						     table->name, server->local, day));
		}
	}
	return NULL;
}
