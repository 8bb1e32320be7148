/* Writes a profile's HTML page. Its data is `ProfileData` in viewer/types.d.ts. */
#include "libformat/html/html_code.h"
#include "libformat/html/html_metrics.h"
#include "libformat/html/page.h"
#include "libformat/html/writers.h"
#include "libpp/views/caveats.h"
#include "libpp/views/compare.h"
#include "libpp/views/timeline.h"
#include "libpp/views/unnamed.h"
#include "libutil/when.h"

/*
 * While the page exceeds one of the first three limits, its smallest frames are folded together.
 * The threshold of folding stops rising once it reaches MOST_FOLDED_SHARE.
 */
#define MOST_BYTES 5000000
#define MOST_NODES 1000000
#define MOST_ROWS 500000
#define MOST_FOLDED_SHARE 0.01

static json_t *id_of(uint32_t id)
{
	return json_integer(id == OP_MERGED ? -1 : (json_int_t)id);
}

static json_t *milliseconds(uint64_t wall_ns)
{
	return op_json_number(wall_ns / OP_MS);
}

static json_t *loads_of(const struct op_profile *profile, uint32_t event)
{
	OP_AUTO_FREE struct op_timeline_row *sums = op_alloc(profile->intervals.len, sizeof *sums);
	json_t *loads = json_array();

	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];

		if (context->event == event && profile->intervals.len) {
			sums[context->interval].samples += row->samples;
			sums[context->interval].weight += row->weight;
		}
	}
	for (size_t i = 0; i < profile->intervals.len; i++) {
		sums[i].interval = &profile->intervals.at[i];
		json_array_append_new(loads, json_real(op_timeline_load(
						     &sums[i], &profile->events.at[event].info)));
	}
	return loads;
}

static json_t *events_of(const struct op_profile *profile)
{
	json_t *events = json_array();

	for (uint32_t i = 0; i < profile->events.len; i++) {
		const struct op_profile_event *event = &profile->events.at[i];
		OP_AUTO_FREE char *description = op_profile_event_description(profile, i);
		const struct op_counts *counts = &event->counts;

		json_array_append_new(
			events,
			json_pack("{so so so so so sf so}", "name", op_json_text(event->info.name),
				  "description", op_json_text(description), "standIn",
				  op_json_text(event->info.stand_in), "unit",
				  json_string(op_word_for_samples(&event->info)), "samples",
				  op_json_number(event->samples), "lost",
				  op_percent(counts->lost,
					     counts->samples + counts->lost + counts->filtered),
				  "loads", loads_of(profile, i)));
	}
	return events;
}

static json_t *cuts_of(const struct op_profile *profile)
{
	OP_AUTO_FREE double *percents = op_profile_cut_percents(profile);
	json_t *cuts = json_array();

	for (size_t i = 0; i < profile->events.len; i++)
		json_array_append_new(cuts, json_real(percents[i]));
	return cuts;
}

static json_t *intervals_of(const struct op_profile *profile)
{
	json_t *list = json_array();

	OP_EACH (interval, profile->intervals)
		json_array_append_new(
			list,
			json_pack("{so so so so}", "from",
				  milliseconds(interval->span.from_wall_ns), "until",
				  milliseconds(interval->span.until_wall_ns), "zone",
				  json_integer(op_zone_offset_ns(interval->span.from_wall_ns) /
					       (int64_t)OP_MS),
				  "mark", op_json_text(interval->mark)));
	return list;
}

static char *describe_span(const struct op_profile *profile)
{
	struct op_time_range span = profile->coverage.span;

	return span.until_wall_ns
		       ? op_format("%s, for %s", op_time_text(span.from_wall_ns).text,
				   op_duration_text(span.until_wall_ns - span.from_wall_ns).text)
		       : NULL;
}

/* Returns the bookmark at which a comparison's first side ends, or NULL. */
static const char *divider_of(const struct op_report *report)
{
	const struct op_profile *older = report->older;

	return older && older->intervals.len ? older->intervals.at[older->intervals.len - 1].mark
					     : NULL;
}

static json_t *heading_of(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	const struct op_machine *machine = &profile->machine;
	json_t *notes = json_array();
	struct op_notes to_page = { op_note_to_json, notes };
	OP_AUTO_FREE char *described = op_describe_machine(machine);
	OP_AUTO_FREE char *span = describe_span(profile);

	op_profile_explain_basis(profile, &to_page);
	op_profile_explain(profile, &to_page);
	if (report->older) {
		op_note(&to_page, "Of the first group, which is shown as \"before\":");
		op_profile_explain_basis(report->older, &to_page);
		op_profile_explain(report->older, &to_page);
	}
	OP_AUTO_FREE char *before = report->older ? describe_span(report->older) : NULL;
	OP_AUTO_FREE char *totals =
		report->older ? op_describe_totals(report->older, profile) : NULL;

	return json_pack(
		"{ss so so so so so so so sb sb sb so sf so so so}", "kind", "profile", "divider",
		op_json_text(divider_of(report)), "host", op_json_text(machine->host), "machine",
		op_json_text(described), "span", op_json_text(span), "before", op_json_text(before),
		"totals", op_json_text(totals), "command", op_json_text(report->command_line),
		"compares", !!report->older, "areCounts", !!profile->query->origin.counts.len,
		"hasStacks", !!profile->stack_depth, "cut", cuts_of(profile), "unnamed",
		op_profile_unnamed_percent(profile), "notes", notes, "events", events_of(profile),
		"intervals", intervals_of(profile));
}

static json_t *contexts_of(const struct op_digest *digest)
{
	json_t *table = op_json_table("cgroup event application cpu pid tid interval older");
	struct op_string_table cgroups = { 0 };

	OP_EACH (context, digest->contexts) {
		op_json_table_add(table, "cgroup",
				  op_string_table_index(&cgroups, context->cgroup));
		op_json_table_add(table, "event", json_integer(context->event));
		op_json_table_add(table, "application", json_integer(context->application));
		op_json_table_add(table, "cpu", id_of(context->cpu));
		op_json_table_add(table, "pid", id_of(context->tgid));
		op_json_table_add(table, "tid", id_of(context->tid));
		op_json_table_add(table, "interval", id_of(context->interval));
		op_json_table_add(table, "older", op_json_number(context->is_older));
	}
	json_object_set_new(table, "cgroups", op_string_table_finish(&cgroups));
	return table;
}

/* A function that is on no stack after folding keeps its index, but its name is left out. */
static json_t *functions_of(const struct op_digest *digest)
{
	OP_AUTO_FREE bool *is_used = op_alloc(digest->functions.len, sizeof *is_used);
	json_t *table = op_json_table("name image kind");
	struct op_string_table images = { 0 };

	OP_EACH (node, digest->nodes)
		is_used[node->function] = true;
	OP_EACH (function, digest->functions) {
		OP_AUTO_FREE char *name = op_printable(
			is_used[function - digest->functions.at] ? function->name : "");

		op_json_table_add(table, "name", json_string(name));
		op_json_table_add(table, "image", op_string_table_index(&images, function->image));
		op_json_table_add(table, "kind", json_integer(function->kind));
	}
	json_object_set_new(table, "images", op_string_table_finish(&images));
	return table;
}

/*
 * Delta-encodes the tree. A node's parent is `rise` levels above the previous node, and a row's
 * node is `step` after the previous row's node.
 */
static json_t *stacks_of(const struct op_digest *digest)
{
	json_t *nodes = op_json_table("rise function"),
	       *rows = op_json_table("step context samples weight");
	uint32_t last = 0;

	for (uint32_t i = 0; i < digest->nodes.len; i++) {
		json_int_t rise = 0;

		for (uint32_t above = i - !!i; above != digest->nodes.at[i].parent;
		     above = digest->nodes.at[above].parent)
			rise++;
		op_json_table_add(nodes, "rise", json_integer(rise));
		op_json_table_add(nodes, "function", json_integer(digest->nodes.at[i].function));
	}
	OP_EACH (row, digest->rows) {
		op_json_table_add(rows, "step", json_integer(row->node - last));
		op_json_table_add(rows, "context", json_integer(row->context));
		op_json_table_add(rows, "samples", op_json_number(row->samples));
		op_json_table_add(rows, "weight", op_json_number(row->weight));
		last = row->node;
	}
	return json_pack("{so so so sf sf}", "functions", functions_of(digest), "nodes", nodes,
			 "rows", rows, "foldedBelow", 100 * digest->folded_below, "folded",
			 100 * digest->folded);
}

struct op_error *op_write_html(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	OP_AUTO(op_digest_deinit) struct op_digest digest = { 0 };
	OP_AUTO_FREE struct op_buffer page = { 0 };
	OP_AUTO_FREE char *title = op_format("%s: opscope profile", profile->machine.host);

	if (report->absolute && !report->older)
		return op_remedy(op_fail("a page takes --absolute only for a comparison"),
				 "leave it out; the page's table of processes has CPU seconds");
	OP_TRY(op_digest_build(&digest, profile, report->older));
	json_auto_t *data = heading_of(report);

	json_object_set_new(
		data, "olderMs",
		milliseconds(report->absolute ? OP_MAX(report->older->coverage.recorded_ns, OP_MS)
					      : 0));
	json_object_set_new(data, "sharesMislead",
			    json_boolean(report->older && !report->absolute &&
					 op_shares_mislead(report->older, profile)));
	if (report->older)
		op_comparison_explain(&(struct op_comparison){ .is_by_rate = report->absolute },
				      report->older, profile, profile->query->notes);
	if (report->findings)
		json_object_set(data, "why", report->findings);
	json_object_set_new(data, "groupKey", json_string(op_profile_group_title(profile)));
	json_object_set_new(data, "contexts", contexts_of(&digest));
	json_object_set_new(data, "metrics", op_metrics_json(report));
	json_object_set_new(data, "code", op_code_json(report, &digest));
	if (report->threshold)
		op_digest_fold(&digest, report->threshold / 100);
	for (;;) {
		bool is_last = digest.folded_below >= MOST_FOLDED_SHARE;

		if (is_last || (digest.nodes.len <= MOST_NODES && digest.rows.len <= MOST_ROWS)) {
			json_object_update_new(data, stacks_of(&digest));
			op_page_make(&page, title, data);
			if (is_last || page.len <= MOST_BYTES)
				break;
		}
		op_digest_fold(&digest, OP_MAX(2 * digest.folded_below,
					       0.5 / (double)(digest.rows.len + 1)));
	}
	if (digest.folded)
		op_note(profile->query->notes,
			"note: frames below %.2g%% are shown as [folded], on the stacks of %.1f%% "
			"of the samples; the other frames' totals are exact",
			100 * digest.folded_below, 100 * digest.folded);
	fwrite(page.at, 1, page.len, report->out);
	return NULL;
}
