#include "libfleet/findings.h"

#include "libfleet/hosts.h"
#include "libutil/when.h"

#include <sys/random.h>

/* What began this shortly before a judgement's end may not have stood out yet. */
#define OVERLAP_NS (15 * OP_MINUTE)
#define MOST_FINDINGS 100000

static void findings_deinit(struct op_fleet_findings *findings)
{
	OP_EACH (finding, *findings) {
		free(finding->host);
		json_decref(finding->document);
	}
	free(findings->at);
}

/* Returns a condition on `findings`, that one counts. `scope` is a condition on both tables. Free
 * it. */
static char *counts_in(const struct op_server *server, const char *scope)
{
	return op_format("%s AND id IN (SELECT arrayJoin(found) FROM $judgements%s WHERE %s) "
			 "AND id NOT IN (SELECT arrayJoin(replaces) FROM $judgements%s WHERE %s)",
			 scope, server->local, scope, server->local, scope);
}

struct judgement {
	struct op_sender *sender;
	uint64_t session;
	const char *host;
	char *own; /* A condition on both tables, for this session on this host. */
	struct op_time_range period;
	struct op_ids replaced;
};

/* Moves the period's start back to that of any finding that it would cut, by at most a day. */
static struct op_error *reach_back(struct judgement *judgement)
{
	uint64_t *from_ns = &judgement->period.from_wall_ns,
		 least_ns = *from_ns - OP_MIN(*from_ns, OP_DAY);
	OP_AUTO_FREE char *scope = op_format("%s AND end_ns > %" PRIu64, judgement->own, least_ns);
	OP_AUTO_FREE char *counts = counts_in(judgement->sender->server, scope);
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_ask(
		judgement->sender->server, &answer, 3,
		"SELECT id, start_ns, end_ns FROM $findings WHERE %s ORDER BY end_ns DESC",
		counts));
	judgement->replaced.len = 0;
	OP_EACH_ROW (row, answer) {
		if (op_cell_number(row[2]) <= *from_ns || op_cell_number(row[1]) < least_ns)
			continue;
		*from_ns = OP_MIN(*from_ns, op_cell_number(row[1]));
		OP_PUSH(judgement->replaced, op_cell_number(row[0]));
	}
	return NULL;
}

static void put_start(struct op_buffer *out, const struct judgement *judgement, uint64_t end_ns)
{
	op_put_uint(out, end_ns / OP_DAY, 2);
	op_put_uint(out, judgement->session, 8);
	op_put_row_text(out, judgement->host);
	op_put_row_texts(out, judgement->sender->labels);
}

static void put_span(struct op_buffer *out, struct op_time_range span)
{
	op_put_uint(out, span.from_wall_ns, 8);
	op_put_uint(out, span.until_wall_ns, 8);
}

static struct op_error *send_judgement(const struct judgement *judgement,
				       const struct op_fleet_findings *found)
{
	OP_AUTO_FREE struct op_buffer rows = { 0 };
	OP_AUTO_FREE struct op_ids ids = { 0 };

	OP_EACH (finding, *found) {
		OP_AUTO_FREE char *text =
			json_dumps(finding->document, JSON_COMPACT | JSON_REAL_PRECISION(6));
		/* A judgement is looked for only among those that end no earlier than its findings.
		 */
		struct op_time_range span = { finding->span.from_wall_ns,
					      OP_MIN(finding->span.until_wall_ns,
						     judgement->period.until_wall_ns) };
		uint64_t id;

		if (getrandom(&id, sizeof id, 0) != sizeof id)
			return op_fail_errno("cannot get random numbers");
		OP_PUSH(ids, id);
		put_start(&rows, judgement, span.until_wall_ns);
		op_put_uint(&rows, id, 8);
		put_span(&rows, span);
		op_put_row_text(&rows, text ? text : "");
	}
	OP_TRY(op_server_insert(judgement->sender->server, "findings", &rows));
	rows.len = 0;
	put_start(&rows, judgement, judgement->period.until_wall_ns);
	put_span(&rows, judgement->period);
	op_put_row_numbers(&rows, ids.at, ids.len);
	op_put_row_numbers(&rows, judgement->replaced.at, judgement->replaced.len);
	return op_server_insert(judgement->sender->server, "judgements", &rows);
}

/* Returns the first recorded time from `wall_ns` on, or UINT64_MAX. */
static uint64_t next_recorded(const struct op_queue *queue, uint64_t wall_ns)
{
	uint64_t next_ns = UINT64_MAX;

	OP_EACH (outline, queue->outlines)
		if (outline->end_wall_ns > wall_ns)
			next_ns = OP_MIN(next_ns, OP_MAX(outline->start_wall_ns, wall_ns));
	return next_ns;
}

static struct op_error *judge_all(struct judgement *judgement, const struct op_queue *queue,
				  uint64_t until_wall_ns, op_judge *judge, void *context)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_ask(judgement->sender->server, &answer, 1,
			     "SELECT max(end_ns) FROM $judgements WHERE %s AND end_ns <= %" PRIu64,
			     judgement->own, until_wall_ns));
	uint64_t from_ns = OP_MAX(answer.cells.len ? op_cell_number(*answer.cells.at) : 0,
				  queue->oldest_wall_ns);

	for (; (from_ns = next_recorded(queue, from_ns)) < until_wall_ns;
	     from_ns = judgement->period.until_wall_ns) {
		OP_AUTO(findings_deinit) struct op_fleet_findings found = { 0 };

		judgement->period = (struct op_time_range){
			next_recorded(queue, from_ns - OP_MIN(from_ns, OVERLAP_NS)),
			OP_MIN(from_ns + OP_DAY, until_wall_ns)
		};
		OP_TRY(reach_back(judgement));
		if (!op_note_error(queue->notes,
				   op_wrap(judge(context, judgement->period, &found),
					   "warning: no findings are sent for the time up to %s",
					   op_time_text(judgement->period.until_wall_ns).text)))
			OP_TRY(send_judgement(judgement, &found));
	}
	return NULL;
}

struct op_error *op_sender_judge(struct op_sender *sender, const struct op_queue *queue,
				 uint64_t until_wall_ns, op_judge *judge, void *context)
{
	if (!sender->has_metrics || !queue->sessions.len)
		return NULL;
	struct judgement judgement = { sender, queue->sessions.at[queue->sessions.len - 1],
				       .host = sender->host ? sender->host : sender->sent_host };
	OP_AUTO_FREE struct op_buffer own = { 0 };

	/* Machines that were cloned from one image share a session. */
	op_put_format(&own, "session = %" PRIu64 " AND host = ", judgement.session);
	op_put_sql_text(&own, judgement.host);
	judgement.own = op_buffer_text(&own);
	struct op_error *err = judge_all(&judgement, queue, until_wall_ns, judge, context);

	free(judgement.replaced.at);
	return err;
}

static struct op_error *ask_findings(struct op_server *server, const char *scope, const char *hosts,
				     struct op_fleet_verdict *verdict)
{
	OP_AUTO_FREE char *counts = counts_in(server, scope);
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_ask(server, &answer, 4,
			     "SELECT start_ns, end_ns, hex(host), hex(document) FROM $findings "
			     "WHERE %s AND %s AND start_ns < %" PRIu64
			     " ORDER BY start_ns, host LIMIT %d",
			     counts, hosts, verdict->period.until_wall_ns, MOST_FINDINGS + 1));
	if (answer.cells.len / answer.columns > MOST_FINDINGS)
		return op_remedy(op_fail("there are more than %d findings", MOST_FINDINGS),
				 "select fewer hosts or a shorter time");
	OP_EACH_ROW (row, answer)
		OP_PUSH(verdict->findings, { { op_cell_number(row[0]), op_cell_number(row[1]) },
					     op_strdup(op_cell_text(row[2])),
					     json_loads(op_cell_text(row[3]), 0, NULL) });
	return NULL;
}

struct op_error *op_fleet_verdict_load(const struct op_query *query, uint64_t usual_ns,
				       struct op_fleet_verdict *verdict)
{
	OP_AUTO(op_server_close) struct op_server server = { 0 };
	OP_AUTO(op_sql_filter_deinit) struct op_sql_filter filter = { 0 };
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_open(&server, &(struct op_address){ .url = query->origin.fleet_url },
			      query->notes));
	OP_TRY(op_server_check(&server));
	if (server.schema == OP_FLEET_LEAST_SCHEMA)
		return op_remedy(op_fail("%s has no table for findings", server.http.url),
				 OP_FLEET_MIGRATION_REMEDY);
	filter.usual_ns = usual_ns;
	OP_TRY(op_sql_filter_init(&filter, &server, query));
	verdict->period = (struct op_time_range){ filter.since_ns, filter.until_ns };
	/* A host's labels may change between two judgements, so those that replace are not chosen
	 * by them. */
	OP_AUTO_FREE char *scope =
		op_format("day >= toDate('1970-01-01') + %" PRIu64 " AND end_ns > %" PRIu64,
			  filter.since_ns / OP_DAY, filter.since_ns);
	OP_AUTO_FREE char *overlaps = op_format("%s AND %s AND start_ns < %" PRIu64, scope,
						filter.hosts, filter.until_ns);
	OP_AUTO_FREE char *judged =
		op_format("SELECT host FROM $judgements%s WHERE %s", server.local, overlaps);

	OP_TRY(op_server_ask(&server, &answer, 2,
			     "SELECT uniqExact(host), max(end_ns) FROM $judgements WHERE %s",
			     overlaps));
	if (!answer.cells.len || !op_cell_number(*answer.cells.at))
		return op_remedy(op_fail("none of those hosts has judged its history from %s on",
					 op_time_text(filter.since_ns).text),
				 "check the terms and the period; a host does so when oppush sends "
				 "its metrics");
	verdict->hosts = op_cell_number(answer.cells.at[0]);
	verdict->judged_until_ns = op_cell_number(answer.cells.at[1]);
	OP_TRY(op_hosts_outside(&server, &filter, judged, &verdict->silent_hosts));
	return ask_findings(&server, scope, filter.hosts, verdict);
}

void op_fleet_verdict_deinit(struct op_fleet_verdict *verdict)
{
	findings_deinit(&verdict->findings);
	free(verdict->silent_hosts);
}
