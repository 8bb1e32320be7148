#include "libfleet/sql_filter.h"

#include "libfleet/names.h"
#include "libpp/load/period.h"
#include "libpp/query/resources.h"
#include "libpp/query/select.h"

#include <ctype.h>

#define MOST_CGROUPS 8000
#define LAST_DAY 49000 /* a Date ends in 2105 */
#define MOST_MARKS 10000
#define LONGEST_WINDOW_NS (2 * OP_HOUR) /* of those that have samples */

/* Of what is between the brackets, if both kinds of pattern read it alike; or 0. */
static size_t set_size(const char *set)
{
	size_t size = strcspn(set, "[]\\");

	for (size_t i = 1; i + 1 < size; i++)
		if (set[i] == '-' && set[i - 1] > set[i + 1])
			return 0;
	return set[size] == ']' ? size : 0;
}

/*
 * A glob as a regular expression for all of a text. ClickHouse 18 misreads flags, and escapes in
 * hex.
 */
static void put_glob(struct op_buffer *sql, const char *glob)
{
	OP_AUTO_FREE struct op_buffer pattern = { 0 };

	op_put_format(&pattern, "^");
	for (const char *at = glob; *at; at++) {
		bool is_negated = *at == '[' && (at[1] == '!' || at[1] == '^');
		size_t size = *at == '[' ? set_size(at + 1 + is_negated) : 0;

		if (size) {
			op_put_format(&pattern, "[%s%.*s]", is_negated ? "^" : "", (int)size,
				      at + 1 + is_negated);
			at += size + 1 + is_negated;
		} else if (*at == '*' || *at == '?') {
			op_put_format(&pattern, *at == '*' ? ".*" : ".");
		} else {
			op_put_format(&pattern, strchr("\\|()^$.[+{", *at) ? "\\%c" : "%c", *at);
		}
	}
	op_put_format(&pattern, "$");
	op_put_sql_text(sql, op_buffer_text(&pattern));
}

/* In either case of letters. A text that is written out matches itself, whatever is in it. */
static void put_match(struct op_buffer *sql, const char *column, const char *typed)
{
	OP_AUTO_FREE char *glob = op_strdup(typed);

	for (char *at = glob; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	op_put_format(sql, " OR lower(%s) = ", column);
	op_put_sql_text(sql, glob);
	if (!strpbrk(glob, "*?["))
		return;
	op_put_format(sql, " OR match(lower(%s), ", column);
	put_glob(sql, glob);
	op_put_format(sql, ")");
}

static bool have_one_key(const char *a, const char *b)
{
	return !strncasecmp(a, b, strcspn(a, "=") + 1);
}

/* Labels with one key are alternatives. */
static char *hosts_condition(const struct op_spec *spec)
{
	const struct op_list *labels = &spec->terms[OP_TAG_LABEL].values;
	struct op_buffer sql = { 0 };

	op_put_format(&sql, "(%d", !spec->terms[OP_TAG_HOST].text);
	OP_EACH (host, spec->terms[OP_TAG_HOST].values)
		put_match(&sql, "host", *host);
	op_put_format(&sql, ")");
	OP_EACH (label, *labels) {
		op_put_format(&sql, " AND arrayExists(label -> 0");
		OP_EACH (other, *labels)
			if (have_one_key(*label, *other))
				put_match(&sql, "label", *other);
		op_put_format(&sql, ", labels)");
	}
	return op_buffer_text(&sql);
}

/* A bookmark of any selected host stands for its time. */
static struct op_error *find_period(struct op_sql_filter *filter, struct op_server *server,
				    const struct op_query *query, const char *hosts)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	OP_AUTO(op_outline_deinit) struct op_outline all = { 0 };

	if (op_period_names_a_mark(&query->select.spec))
		OP_TRY(op_server_ask(server, &answer, 2,
				     "SELECT hex(mark), mark_ns FROM $batches ARRAY JOIN marks AS "
				     "mark, mark_times AS mark_ns "
				     "WHERE %s ORDER BY mark_ns DESC LIMIT %d",
				     hosts, MOST_MARKS));
	for (size_t i = answer.cells.len; i; i -= 2)
		OP_PUSH(all.marks, { op_cell_text(answer.cells.at[i - 2]),
				     op_cell_number(answer.cells.at[i - 1]),
				     op_cell_number(answer.cells.at[i - 1]),
				     { 0 } });
	return op_period_bounds(query, &(struct op_outlines){ &all, .len = 1 }, &filter->since_ns,
				&filter->until_ns);
}

static struct op_error *put_cgroups(struct op_buffer *sql, struct op_server *server,
				    const struct op_term *term)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	size_t count = 0;

	OP_TRY(op_server_ask(server, &answer, 2,
			     "SELECT DISTINCT id, hex(name) FROM $names WHERE kind = %d",
			     OP_NAME_CGROUP));
	op_put_format(sql, " AND cgroup IN (0");
	OP_EACH_ROW (row, answer)
		if (op_term_has_cgroup(term, op_cell_text(row[1])) && ++count)
			op_put_format(sql, ",%s", row[0]);
	op_put_format(sql, ")");
	if (!count || count > MOST_CGROUPS)
		return op_remedy(
			op_fail("%zu of the fleet's cgroups match '%s'", count, term->text),
			"give a term for 1 to %d of them; --group-by=cgroup lists them",
			MOST_CGROUPS);
	return NULL;
}

bool op_fleet_takes_event(const struct op_query *query, const struct op_event_info *event)
{
	return !op_select_event(&query->select.spec, event) &&
	       (query->select.spec.terms[OP_TAG_EVENT].text ||
		op_takes_unnamed_kind(query, event->kind));
}

/* Chooses the tables to read. If no event is selected, the samples are read to say what there is.
 */
static struct op_error *choose_events(struct op_sql_filter *filter, struct op_server *server,
				      const struct op_query *query)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	OP_AUTO_FREE struct op_buffer ids = { 0 };
	bool has_others = false;

	if (server->schema > OP_FLEET_LEAST_SCHEMA && op_may_select_resources(query))
		OP_TRY(op_server_ask(server, &answer, 2,
				     "SELECT DISTINCT id, hex(linkage) FROM $names WHERE kind = %d",
				     OP_NAME_EVENT));
	OP_EACH_ROW (row, answer) {
		struct op_event_info event;
		struct op_event_role role;

		if (!op_parse_event_entry(op_cell_text(row[1]), &event, &role) ||
		    !op_fleet_takes_event(query, &event))
			continue;
		has_others |= !op_is_resource(event.kind);
		if (op_is_resource(event.kind))
			op_put_format(&ids, ",%s", row[0]);
	}
	filter->needs_samples = has_others || !ids.len;
	filter->amounts = ids.len ? op_format("event IN (0%s)", op_buffer_text(&ids)) : NULL;
	return NULL;
}

struct op_error *op_sql_filter_init(struct op_sql_filter *filter, struct op_server *server,
				    const struct op_query *query)
{
	const char *hosts = filter->hosts = hosts_condition(&query->select.spec);
	struct op_buffer rows = { 0 };

	OP_TRY(find_period(filter, server, query, hosts));
	OP_TRY(choose_events(filter, server, query));
	filter->until_ns = OP_MIN(filter->until_ns,
				  filter->usual_ns ? query->select.now_wall_ns : LAST_DAY * OP_DAY);
	if (filter->usual_ns && !filter->since_ns)
		filter->since_ns = filter->until_ns - OP_MIN(filter->until_ns, filter->usual_ns);

	uint64_t from_ns = filter->since_ns - OP_MIN(filter->since_ns, LONGEST_WINDOW_NS),
		 until_ns = filter->until_ns + OP_SEAMLESS_NS;
	OP_AUTO_FREE char *days = op_format("day BETWEEN toDate('1970-01-01') + %" PRIu64
					    " AND toDate('1970-01-01') + %" PRIu64,
					    from_ns / OP_DAY, until_ns / OP_DAY + 1);

	/*
	 * Of two tries at one batch that both arrived, the later has at least the windows of the
	 * other.
	 */
	filter->batches = op_format(
		"%s AND %s AND end_ns >= %" PRIu64 " AND start_ns < %" PRIu64
		" AND batch IN (SELECT argMax(batch, (last_window, batch)) FROM $batches%s "
		"WHERE %s AND batch NOT IN (SELECT arrayJoin(replaces) FROM $batches%s WHERE %s) "
		"GROUP BY session, boot, first_window)",
		hosts, days, filter->since_ns, filter->until_ns, server->local, days, server->local,
		days);
	OP_AUTO_FREE char *overlaps = op_sql_filter_overlaps(filter, "start_ns", "length_ns");

	filter->windows =
		op_format("batch IN (SELECT batch FROM $batches%s WHERE %s) AND %s AND %s",
			  server->local, filter->batches, days, overlaps);
	op_put_format(&rows, "%s", days);
	struct op_error *err =
		query->select.spec.terms[OP_TAG_CGROUP].text
			? put_cgroups(&rows, server, &query->select.spec.terms[OP_TAG_CGROUP])
			: NULL;

	filter->rows = op_buffer_text(&rows);
	return err;
}

char *op_sql_filter_overlaps(const struct op_sql_filter *filter, const char *start,
			     const char *length)
{
	OP_AUTO_FREE char *slack =
		op_format("least(toUInt64(%" PRIu64 "), intDiv(%s, 2))", OP_SEAMLESS_NS, length);

	return op_format("%s + %s >= %" PRIu64 " + %s AND %s + %s < %" PRIu64, start, length,
			 filter->since_ns, slack, start, slack, filter->until_ns);
}

void op_sql_filter_deinit(struct op_sql_filter *filter)
{
	free(filter->batches);
	free(filter->rows);
	free(filter->windows);
	free(filter->hosts);
	free(filter->amounts);
}
