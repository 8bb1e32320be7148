#include "libfleet/ask.h"

#include "libfleet/catalog.h"
#include "libfleet/hosts.h"
#include "libpp/load/intervals.h"
#include "libpp/load/period.h"
#include "libpp/query/resources.h"
#include "libutil/when.h"

#include <stdio.h>

#define MOST_COVERAGE_STEPS 1000
#define MOST_SUMS 5000000

enum {
	SUM_EVENT,
	SUM_APPLICATION,
	SUM_SYMBOL,
	SUM_STACK,
	SUM_CGROUP,
	SUM_HOST,
	SUM_STEP,
	SUM_REASON, /* It is doubled, and 1 is added for memory that was given back. */
	SUM_SAMPLES,
	SUM_WEIGHT,
	SUM_COLUMNS
};

enum table { TOTALS, SAMPLES, AMOUNTS, TABLES };

struct asking {
	struct op_profile *profile;
	struct op_server server;
	struct op_sql_filter filter;
	struct op_catalog catalog;
	struct op_holdings holdings;
	struct op_answer sums[TABLES], losses;
	/* time is cut where the wall clock, with the second added, is a multiple */
	uint64_t step_ns, zone_ns;
	struct op_ids steps; /* of the profile's intervals */
	struct op_index context_index, row_index;
};

static void asking_deinit(struct asking *asking)
{
	op_server_close(&asking->server);
	op_sql_filter_deinit(&asking->filter);
	op_catalog_deinit(&asking->catalog);
	op_holdings_deinit(&asking->holdings);
	for (enum table table = 0; table < TABLES; table++)
		op_answer_deinit(&asking->sums[table]);
	op_answer_deinit(&asking->losses);
	free(asking->steps.at);
	free(asking->context_index.slots);
	free(asking->row_index.slots);
}

static struct op_error *list_labels(struct asking *asking, struct op_buffer *text)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_ask(&asking->server, &answer, 1,
			     "SELECT hex(label) FROM $batches ARRAY JOIN labels AS label GROUP BY "
			     "label ORDER BY label LIMIT 12"));
	op_put_format(text, answer.cells.len ? "; labels include" : "; none has a label");
	OP_EACH_ROW (row, answer)
		op_put_format(text, " '%s'", op_cell_text(row[0]));
	return NULL;
}

static struct op_error *explain_empty(struct asking *asking)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	OP_AUTO_FREE struct op_buffer labels = { 0 };

	if (asking->profile->query->select.spec.terms[OP_TAG_LABEL].text)
		OP_TRY(list_labels(asking, &labels));
	OP_TRY(op_server_ask(
		&asking->server, &answer, 4,
		"SELECT uniq(host), hex(any(host)), min(start_ns), max(end_ns) FROM $batches"));
	struct op_error *err =
		op_fail("no sample files found: nothing at %s is of those hosts, labels and times",
			asking->server.http.url);
	char **row = answer.cells.at;

	if (!row || !op_cell_number(row[0]))
		return op_remedy(err, "it is empty; run oppush on each host");
	return op_remedy(err, "it holds %s to %s, of %s hosts such as %s%s",
			 op_time_text(op_cell_number(row[2])).text,
			 op_time_text(op_cell_number(row[3])).text, row[0], op_cell_text(row[1]),
			 op_buffer_text(&labels));
}

static struct op_error *describe(struct asking *asking)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	struct op_profile *profile = asking->profile;
	struct op_machine *machine = &profile->machine;
	const struct op_sql_filter *filter = &asking->filter;

	OP_TRY(op_server_ask(&asking->server, &answer, 11,
			     "SELECT uniqExact(host), hex(any(host)), uniqExact(cpu_model), "
			     "hex(any(cpu_model)), max(cpus), "
			     "max(khz), max(stack_depth), max(grain), max(end_ns * (grain > 0)), "
			     "min(start_ns), max(end_ns) FROM $batches WHERE %s",
			     filter->batches));
	char **row = answer.cells.at;

	if (!row || !op_cell_number(row[0]))
		return explain_empty(asking);
	snprintf(machine->host, sizeof machine->host,
		 op_cell_number(row[0]) > 1 ? "%s hosts" : "%s",
		 op_cell_number(row[0]) > 1 ? row[0] : op_cell_text(row[1]));
	snprintf(machine->cpu_model, sizeof machine->cpu_model, "%s",
		 op_cell_number(row[2]) > 1 ? "of several models" : op_cell_text(row[3]));
	machine->cpu_count = (uint32_t)op_cell_number(row[4]);
	machine->cpu_khz = (uint32_t)op_cell_number(row[5]);
	profile->stack_depth = (uint32_t)op_cell_number(row[6]);
	profile->coverage = (struct op_coverage){ .grain = (uint32_t)op_cell_number(row[7]),
						  op_cell_number(row[8]),
						  .is_history = true };

	uint64_t from_ns = OP_MAX(filter->since_ns, op_cell_number(row[9])),
		 span_ns = OP_MIN(filter->until_ns, op_cell_number(row[10])) - from_ns;
	const struct op_query *query = profile->query;

	if (from_ns + span_ns > op_clock_ns(CLOCK_REALTIME) + OP_HOUR)
		op_note(query->notes,
			"warning: a host's clock is ahead, and it has sent samples dated %s; leave "
			"them out with --until=now",
			op_time_text(from_ns + span_ns).text);
	/* Each interval of a page has stacks of its own, so a fleet's page has few. */
	asking->step_ns = profile->interval_ns =
		query->group.interval_ns
			? query->group.interval_ns
			: op_timeline_interval_for(
				  span_ns, query->group.has_timeline ? 10 * OP_SECOND : OP_SECOND,
				  !query->group.has_timeline		  ? MOST_COVERAGE_STEPS
				  : query->group.depth == OP_DEPTH_STACKS ? 24
									  : 60);
	asking->zone_ns = OP_DAY + OP_SEAMLESS_NS + (uint64_t)op_zone_offset_ns(from_ns);
	return NULL;
}

/* The time that any selected host has recorded. */
static struct op_error *cover(struct asking *asking)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	OP_AUTO_FREE char *overlaps = op_sql_filter_overlaps(&asking->filter, "begins", "lasts");
	OP_AUTO(op_period_deinit) struct op_period period = { 0 };
	struct op_profile *profile = asking->profile;

	OP_TRY(op_server_ask(
		&asking->server, &answer, 5,
		"SELECT intDiv(begins + %" PRIu64 ", %" PRIu64
		") AS step, min(begins), max(begins + lasts), "
		"sum(intDiv(lasts, 1000) * cpus), max(khz) FROM $batches ARRAY JOIN starts AS "
		"begins, lengths AS lasts WHERE %s AND %s GROUP BY step ORDER BY step",
		asking->zone_ns, asking->step_ns, asking->filter.batches, overlaps));
	OP_EACH_ROW (row, answer) {
		struct op_time_range span = { op_cell_number(row[1]), op_cell_number(row[2]) };

		OP_PUSH(period.stretches, span);
		OP_PUSH(asking->steps, op_cell_number(row[0]));
		if (profile->query->group.has_timeline)
			OP_PUSH(profile->intervals,
				{ span,
				  .cpu_count =
					  (double)op_cell_number(row[3]) * 1000 /
					  (double)OP_MAX(span.until_wall_ns - span.from_wall_ns, 1),
				  (uint32_t)op_cell_number(row[4]) });
	}
	op_period_finish(&period, profile);
	profile->coverage.recorded_ns =
		profile->coverage.span.until_wall_ns - profile->coverage.span.from_wall_ns;
	OP_EACH (gap, profile->coverage.gaps)
		profile->coverage.recorded_ns -= gap->until_wall_ns - gap->from_wall_ns;
	return answer.cells.len ? NULL : explain_empty(asking);
}

/* Memory that is given back cancels only growth on the same host and in the same cgroup. */
static bool keeps_hosts(const struct op_query *query, enum table table)
{
	return query->group.hosts_apart || table == AMOUNTS;
}

/* Where no process was recorded, the cgroup's path tells the unit and the container. */
static bool keeps_cgroups(const struct op_query *query, enum table table)
{
	return query->group.cgroups_apart || table == AMOUNTS || query->group.key == OP_KEY_UNIT ||
	       query->group.key == OP_KEY_CONTAINER || query->select.spec.terms[OP_TAG_UNIT].text ||
	       query->select.spec.terms[OP_TAG_CONTAINER].text;
}

/* Returns a condition on a table of rows, that they belong to batches that count. Free it. */
static char *in_batches(const struct asking *asking, const char *condition)
{
	return op_format("batch IN (SELECT batch FROM $batches%s WHERE %s AND %s) AND %s",
			 asking->server.local, asking->filter.batches, condition,
			 asking->filter.rows);
}

static char *step_of_rows(const struct asking *asking)
{
	return op_format("intDiv(start_ns + %" PRIu64 ", %" PRIu64 ")", asking->zone_ns,
			 asking->step_ns);
}

/* What is not wanted is no key, and a constant in the reply. */
static struct op_error *ask_sums(struct asking *asking, enum table table, const char *of_batches,
				 const char *of_rows)
{
	static const char *const names[TABLES] = { "totals", "samples", "amounts" };
	const struct op_query *query = asking->profile->query;
	struct op_answer *answer = &asking->sums[table];
	OP_AUTO_FREE char *step = step_of_rows(asking);
	OP_AUTO_FREE char *counted = in_batches(asking, of_batches);
	OP_AUTO_FREE struct op_buffer columns = { 0 };
	OP_AUTO_FREE struct op_buffer keys = { 0 };
	const struct {
		bool is_wanted;
		const char *key, *constant;
	} optional[] = { { query->group.depth == OP_DEPTH_STACKS, "stack", "0" },
			 { keeps_cgroups(query, table), "cgroup", "1" },
			 { keeps_hosts(query, table), "hex(host)", "''" },
			 { query->group.has_timeline, step, "2" },
			 { table == AMOUNTS, "reason * 2 + is_given_back", "3" } };

	for (size_t i = 0; i < OP_LEN(optional); i++) {
		op_put_format(&columns, "%s, ",
			      optional[i].is_wanted ? optional[i].key : optional[i].constant);
		if (optional[i].is_wanted)
			op_put_format(&keys, ", %s", optional[i].key);
	}
	OP_TRY(op_server_ask(&asking->server, answer, SUM_COLUMNS,
			     "SELECT event, application, symbol, %ssum(samples), sum(weight) FROM "
			     "$%s WHERE %s AND %s "
			     "GROUP BY event, application, symbol%s LIMIT %d",
			     op_buffer_text(&columns), names[table], counted, of_rows,
			     op_buffer_text(&keys), MOST_SUMS + 1));
	return answer->cells.len / SUM_COLUMNS <= MOST_SUMS
		       ? NULL
		       : op_remedy(op_fail("the answer has more than %d rows", MOST_SUMS),
				   "select fewer hosts or a shorter time, or leave --group-by out");
}

/* A batch that lies wholly in the period, and in one interval, is read from its totals. */
static struct op_error *ask_all_sums(struct asking *asking)
{
	const struct op_query *query = asking->profile->query;
	const struct op_sql_filter *filter = &asking->filter;
	OP_AUTO_FREE char *overlaps = op_sql_filter_overlaps(filter, "start_ns", "length_ns");
	OP_AUTO_FREE char *is_whole =
		op_format("start_ns >= %" PRIu64 " AND end_ns <= %" PRIu64
			  " AND starts[-1] + %" PRIu64 " < %" PRIu64,
			  filter->since_ns, filter->until_ns, OP_SEAMLESS_NS, filter->until_ns);
	OP_AUTO_FREE char *is_cut = op_format("NOT (%s)", is_whole);
	OP_AUTO_FREE char *lost_in =
		op_sql_filter_overlaps(filter, "begins", "lengths[indexOf(starts, begins)]");
	bool has_totals = query->group.depth != OP_DEPTH_STACKS &&
			  (!query->group.has_timeline || asking->step_ns % OP_SLOT_NS == 0);

	if (filter->amounts) {
		OP_AUTO_FREE char *selected = op_format("%s AND %s", filter->amounts, overlaps);

		OP_TRY(ask_sums(asking, AMOUNTS, "1", selected));
	}
	if (!filter->needs_samples)
		return NULL;
	if (has_totals)
		OP_TRY(ask_sums(asking, TOTALS, is_whole, "1"));
	if (!has_totals || query->select.spec.terms[OP_TAG_SINCE].text ||
	    query->select.spec.terms[OP_TAG_UNTIL].text)
		OP_TRY(ask_sums(asking, SAMPLES, has_totals ? is_cut : "1", overlaps));
	return op_server_ask(&asking->server, &asking->losses, 2,
			     "SELECT event, sum(lost) FROM $batches ARRAY JOIN loss_starts AS "
			     "begins, loss_events AS event, "
			     "losses AS lost WHERE %s AND %s GROUP BY event",
			     filter->batches, lost_in);
}

static void note_ids(struct asking *asking, enum table table, char **row)
{
	const struct op_query *query = asking->profile->query;

	for (size_t i = SUM_EVENT; i <= SUM_SYMBOL; i++)
		op_catalog_name(&asking->catalog, op_cell_number(row[i]));
	if (query->group.depth == OP_DEPTH_STACKS)
		op_catalog_stack(&asking->catalog, op_cell_number(row[SUM_STACK]));
	if (keeps_cgroups(query, table))
		op_catalog_name(&asking->catalog, op_cell_number(row[SUM_CGROUP]));
}

static struct op_profile_event *event_of(struct asking *asking, const char *cell)
{
	const struct op_name *name = op_catalog_name(&asking->catalog, op_cell_number(cell));

	return name->is_found && name->number < asking->profile->events.len
		       ? &asking->profile->events.at[name->number]
		       : NULL;
}

/* Returns the terms that refuse a row's process or reason, and names the row's group by those. */
static op_term_set test_owner(struct asking *asking, char **cells, const char *program,
			      const char *cgroup, enum op_reason reason, const char **owner)
{
	struct op_profile *profile = asking->profile;
	const struct op_spec *spec = &profile->query->select.spec;
	enum op_group_key key = profile->query->group.key;
	op_term_set refused = op_term_has_label(spec, OP_KEY_REASON, op_reason_word(reason))
				      ? 0
				      : 1U << OP_TAG_REASON;

	if (refused)
		op_holdings_add_label(&asking->holdings, OP_KEY_REASON, op_reason_word(reason));
	*owner = key == OP_KEY_REASON ? op_strings_add(&profile->strings, op_reason_word(reason))
				      : NULL;
	bool is_by_process = key >= OP_KEY_PROCESS && key < OP_PROCESS_KEYS;

	if (!is_by_process && !op_spec_process_term(spec))
		return refused;
	struct op_process_info process =
		op_catalog_name(&asking->catalog, op_cell_number(cells[SUM_APPLICATION]))->process;

	if (!process.name)
		process = op_guess_process(program, cgroup, &profile->strings);
	op_holdings_add_process(&asking->holdings, &process);
	OP_AUTO_FREE char *group = is_by_process ? op_group_of_process(&process, key) : NULL;

	*owner = group ? op_strings_add(&profile->strings, group) : *owner;
	return refused | op_select_process(spec, &process);
}

static void add_row(struct asking *asking, enum table table, char **cells)
{
	struct op_profile *profile = asking->profile;
	const struct op_query *query = profile->query;
	struct op_catalog *catalog = &asking->catalog;
	struct op_profile_event *event = event_of(asking, cells[SUM_EVENT]);
	const struct op_stack *stack =
		query->group.depth == OP_DEPTH_STACKS
			? op_catalog_stack(catalog, op_cell_number(cells[SUM_STACK]))
			: NULL;
	uint32_t symbol = stack ? stack->leaf
				: op_catalog_symbol(catalog, op_cell_number(cells[SUM_SYMBOL])),
		 image = profile->symbols.at[symbol].image;
	uint32_t application =
		op_catalog_application(catalog, op_cell_number(cells[SUM_APPLICATION]));
	const char *cgroup =
		keeps_cgroups(query, table)
			? op_catalog_name(catalog, op_cell_number(cells[SUM_CGROUP]))->text
			: NULL;
	const char *paths[] = { profile->images.at[application].info.path,
				profile->images.at[image].info.path };
	uint64_t labels = table == AMOUNTS ? op_cell_number(cells[SUM_REASON]) : 0;
	enum op_reason reason = labels / 2 < OP_REASON_COUNT ? labels / 2 : OP_NO_REASON;
	const char *owner;
	op_term_set refused =
		(event ? 0 : 1U << OP_TAG_EVENT) |
		test_owner(asking, cells, paths[0], cgroup ? cgroup : "", reason, &owner) |
		op_select_image(query,
				op_select_path_matches(&query->select.spec, paths[0],
						       profile->matches_loosely),
				op_select_path_matches(&query->select.spec, paths[1],
						       profile->matches_loosely),
				application != image);

	asking->holdings.samples++;
	asking->holdings.satisfied |= ~refused;
	if (refused >> OP_TAG_IMAGE & 1 && event && !profile->rows.len)
		op_holdings_add(&asking->holdings, &event->info,
				&(struct op_context){
					.cpu = OP_MERGED, .tgid = OP_MERGED, .tid = OP_MERGED },
				"", paths[0], paths[1]);
	if (event)
		event->counts.samples += op_cell_number(cells[SUM_SAMPLES]);
	if (refused || !event)
		return;
	if (op_query_is_brief_timeline(query) && event != profile->events.at) {
		profile->has_unshown_events = true;
		return;
	}
	size_t step = OP_COUNT_UP_TO(asking->steps, op_cell_number(cells[SUM_STEP]));
	struct op_profile_context context = {
		op_strings_add(&profile->strings, op_cell_text(cells[SUM_HOST])),
		op_strings_add(&profile->strings, cgroup ? cgroup : ""),
		(uint32_t)(event - profile->events.at),
		query->group.merge & OP_MERGE_LIB && query->group.depth != OP_DEPTH_STACKS
			? image
			: application,
		OP_MERGED, OP_MERGED, OP_MERGED,
		query->group.has_timeline && step ? (uint32_t)step - 1 : 0,
		.reason = stack ? reason : OP_NO_REASON, .is_given_back = labels & 1,
		.owner = owner,
		/* The server does not keep why a stack was cut. */
		.cut = stack && stack->is_cut ? OP_CUT_NO_RULE : OP_WHOLE
	};
	struct op_profile_row key = { symbol,
				      image,
				      OP_INTERN(asking->context_index, profile->contexts, &context,
						sizeof context),
				      stack ? stack->caller : 0,
				      symbol,
				      0,
				      0 };
	uint32_t number = OP_INTERN(asking->row_index, profile->rows, &key,
				    offsetof(struct op_profile_row, samples));

	profile->rows.at[number].samples += op_cell_number(cells[SUM_SAMPLES]);
	profile->rows.at[number].weight += op_cell_number(cells[SUM_WEIGHT]);
}

/* The speed of all the selected hosts together turns their cycles into seconds. */
static struct op_error *ask_speeds(struct asking *asking)
{
	struct op_profile *profile = asking->profile;
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	OP_AUTO_FREE char *step = step_of_rows(asking);
	bool has_cycles = false;

	OP_EACH (event, profile->events)
		has_cycles |= event->info.unit == OP_UNIT_CYCLES;
	if (!has_cycles || asking->server.schema == OP_FLEET_LEAST_SCHEMA)
		return NULL;
	OP_TRY(op_server_ask(&asking->server, &answer, 3,
			     "SELECT %s AS step, sum(cycles), sum(busy_ns) FROM $metrics WHERE %s "
			     "AND cycles > 0 GROUP BY step",
			     step, asking->filter.windows));
	OP_EACH_ROW (row, answer) {
		struct op_speed speed = { op_cell_number(row[1]), op_cell_number(row[2]) };
		size_t after = OP_COUNT_UP_TO(asking->steps, op_cell_number(row[0]));

		op_speed_add(&profile->speed, speed);
		if (after && after <= profile->intervals.len)
			op_speed_add(&profile->intervals.at[after - 1].speed, speed);
	}
	return NULL;
}

struct op_error *op_fleet_load(struct op_profile *profile)
{
	const struct op_query *query = profile->query;
	OP_AUTO(asking_deinit) struct asking asking = { profile, .catalog.profile = profile };

	profile->is_named = true;
	OP_TRY(op_server_open(&asking.server,
			      &(struct op_address){ .url = query->origin.fleet_url },
			      query->notes));
	OP_TRY(op_server_check(&asking.server));
	OP_TRY(op_sql_filter_init(&asking.filter, &asking.server, query));
	OP_TRY(describe(&asking));
	OP_TRY(cover(&asking));
	if (query->group.samples == OP_SAMPLES_UNREAD) {
		OP_AUTO_FREE char *step = step_of_rows(&asking);

		return op_hosts_load(profile, &asking.server, &asking.filter, step, &asking.steps);
	}
	OP_TRY(ask_all_sums(&asking));
	for (enum table table = 0; table < TABLES; table++)
		OP_EACH_ROW (row, asking.sums[table])
			note_ids(&asking, table, row);
	OP_TRY(op_catalog_fetch(&asking.catalog, &asking.server));
	for (enum table table = 0; table < TABLES; table++)
		OP_EACH_ROW (row, asking.sums[table])
			add_row(&asking, table, row);
	OP_TRY(ask_speeds(&asking));
	OP_EACH_ROW (row, asking.losses)
		if (event_of(&asking, row[0]))
			event_of(&asking, row[0])->counts.lost += op_cell_number(row[1]);
	if (profile->rows.len)
		return NULL;
	if (asking.server.schema == OP_FLEET_LEAST_SCHEMA &&
	    !(asking.holdings.satisfied & 1U << OP_TAG_EVENT) && asking.holdings.samples)
		op_note(query->notes, "note: the server has no table for memory, I/O and "
				      "waits; " OP_FLEET_MIGRATION_REMEDY);
	if (!asking.holdings.samples)
		return op_remedy(
			op_fail("no sample files found: those hosts took no such sample then"),
			"leave some terms out");
	return op_remedy(op_holdings_explain(&asking.holdings, query),
			 "leave it out; with no terms, opreport shows what the fleet holds");
}
