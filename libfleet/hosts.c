#include "libfleet/hosts.h"

#define MOST_ROWS 500000
#define MOST_NAMED 5

enum { HOST, STEP, MEASURED, PRESENT, SUMS, LASTS, PEAKS, COLUMNS };

/* A newer sender may have more metrics, and an older one fewer. */
static void add_host(struct op_profile *profile, char **row, uint32_t interval)
{
	struct op_host_metrics host = { { .measured_ns = op_cell_number(row[MEASURED]) },
					interval };
	const char *name = op_strings_add(&profile->strings, op_cell_text(row[HOST]));
	struct op_subject *subject =
		op_metrics_append(&host.metrics, (struct op_subject_key){ name, OP_OF_MACHINE, 0 });

	for (unsigned i = 0; i < OP_MACHINE_METRICS; i++) {
		uint64_t sum = op_cell_next(&row[SUMS]), last = op_cell_next(&row[LASTS]),
			 peak = op_cell_next(&row[PEAKS]);

		if (!(op_cell_number(row[PRESENT]) >> i & 1))
			continue;
		op_metrics_set(
			&host.metrics, subject, i,
			op_subject_kinds[OP_OF_MACHINE].metrics[i].type == OP_COUNTER ? sum : last);
		op_values_of(&host.metrics, subject)[i].most = peak;
	}
	profile->history.measured_ns += host.metrics.measured_ns;
	OP_PUSH(profile->history.hosts, host);
}

static struct op_error *note_absent_hosts(struct op_profile *profile, struct op_server *server,
					  const struct op_sql_filter *filter)
{
	OP_AUTO_FREE char *measured =
		op_format("SELECT host FROM $metrics%s WHERE %s AND measured_ns > 0", server->local,
			  filter->windows);
	OP_AUTO_FREE char *absent = NULL;

	OP_TRY(op_hosts_outside(server, filter, measured, &absent));
	if (absent)
		OP_PUSH(profile->history.absences,
			op_format("%s, whose oppush is older or whose recording has no metrics",
				  absent));
	return NULL;
}

struct op_error *op_hosts_outside(struct op_server *server, const struct op_sql_filter *filter,
				  const char *subquery, char **text)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	struct op_buffer names = { 0 };

	OP_TRY(op_server_ask(server, &answer, 1,
			     "SELECT DISTINCT hex(host) AS name FROM $batches WHERE %s AND host "
			     "NOT IN (%s) ORDER BY name",
			     filter->batches, subquery));
	for (size_t i = 0; i < OP_MIN(answer.cells.len, MOST_NAMED); i++)
		op_put_format(&names, "%s%s", i ? ", " : "", op_cell_text(answer.cells.at[i]));
	if (answer.cells.len > MOST_NAMED)
		op_put_format(&names, " and %zu more hosts", answer.cells.len - MOST_NAMED);
	*text = answer.cells.len ? op_buffer_text(&names) : NULL;
	return NULL;
}

struct op_error *op_hosts_load(struct op_profile *profile, struct op_server *server,
			       const struct op_sql_filter *filter, const char *step,
			       const struct op_ids *steps)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	bool by_step = profile->query->group.has_timeline;

	if (server->schema == OP_FLEET_LEAST_SCHEMA)
		return op_remedy(op_fail("%s has no table for metrics", server->http.url),
				 OP_FLEET_MIGRATION_REMEDY);
	OP_TRY(op_server_ask(
		server, &answer, COLUMNS,
		"SELECT hex(host), %s AS step, sum(measured_ns), "
		"groupBitOr(present), " OP_SQL_LIST("sumForEach(figures)") ", " OP_SQL_LIST(
			"argMax(figures, start_ns)") ", " OP_SQL_LIST("maxForEach(peaks)") " FROM "
											   "$metric"
											   "s "
											   "WHERE "
											   "%s AND "
											   "measure"
											   "d_ns > "
											   "0 "
											   "GROUP "
											   "BY "
											   "step, "
											   "host "
											   "ORDER "
											   "BY "
											   "step, "
											   "host "
											   "LIMIT "
											   "%d",
		by_step ? step : "start_ns * 0", filter->windows, MOST_ROWS + 1));
	if (answer.cells.len / COLUMNS > MOST_ROWS)
		return op_remedy(op_fail("the answer has more than %d rows", MOST_ROWS),
				 "select fewer hosts, or give a longer --interval");
	if (!answer.cells.len)
		return op_remedy(op_fail("those hosts sent no metrics of that time"),
				 "record with the service, or with opctl --watch=metrics, and push "
				 "with this release");
	OP_EACH_ROW (row, answer) {
		size_t after = by_step ? OP_COUNT_UP_TO(*steps, op_cell_number(row[STEP])) : 0;

		add_host(profile, row, after ? (uint32_t)after - 1 : 0);
	}
	return note_absent_hosts(profile, server, filter);
}
