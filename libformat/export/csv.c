/* Writes opreport's reports as CSV, as RFC 4180 defines it. */
#include "libformat/export/rows.h"
#include "libformat/export/writers.h"
#include "libformat/values.h"
#include "libpp/views/data.h"
#include "libpp/views/timeline.h"
#include "libutil/when.h"

static void put_text(FILE *out, const char *raw)
{
	op_put_csv_text(out, raw);
	fputc(',', out);
}

static void put_id(FILE *out, uint32_t id)
{
	if (id != OP_MERGED)
		fprintf(out, "%u", id);
	fputc(',', out);
}

static void put_row(void *context, const struct op_flat_row *row)
{
	const struct op_report *report = context;
	FILE *out = report->out;

	put_text(out, row->event->name);
	put_text(out, row->host);
	put_text(out, row->cgroup);
	put_id(out, row->cpu);
	put_id(out, row->tgid);
	put_id(out, row->tid);
	put_text(out, row->application);
	put_text(out, row->image);
	put_text(out, row->symbol);
	fprintf(out, "%" PRIu64 ",%" PRIu64 ",", row->samples, row->weight);
	put_text(out, op_unit_name(row->event->unit));
	fprintf(out, "%.6f", row->percent);
	if (row->owner) {
		fputc(',', out);
		op_put_csv_text(out, row->owner);
	}
	if (report->absolute)
		fprintf(out, ",%.6f,%s,%.6f", row->amount, row->amount_unit, row->rate);
	fputs("\r\n", out);
}

static void put_stretch(FILE *out, struct op_time_range span)
{
	fprintf(out, "%s,%s,", op_iso_time_text(span.from_wall_ns).text,
		op_iso_time_text(span.until_wall_ns).text);
}

/* Writes the top name of a ranking and its percentage, each after a comma. */
static void put_leader(const struct op_report *report, const struct op_timeline_row *row,
		       enum op_ranking ranking)
{
	const char *name = op_timeline_leader_name(report->profile, row, ranking, 0, true);

	fputc(',', report->out);
	put_text(report->out, name);
	if (name)
		fprintf(report->out, "%.6f",
			op_percent(row->leaders[ranking][0].weight, row->weight));
}

static void put_timeline_header(const struct op_report *report)
{
	const char *group = op_profile_group_title(report->profile);

	fputs("start,end,event,mark,load,samples,lost,weight,top_application,"
	      "top_application_percent,top_symbol,top_symbol_percent",
	      report->out);
	if (report->by_group)
		fprintf(report->out, ",top_%s,top_%s_percent", group, group);
	fputs("\r\n", report->out);
}

struct op_error *op_write_timeline_csv(const struct op_report *report)
{
	OP_AUTO_FREE struct op_timeline_row *rows =
		op_timeline_rows(report->profile, report->by_group);
	struct op_profile *profile = report->profile;
	FILE *out = report->out;

	if (!report->no_header)
		put_timeline_header(report);
	for (const struct op_timeline_row *row = rows; row < rows + profile->intervals.len; row++) {
		put_stretch(out, row->interval->span);
		put_text(out, profile->events.at[row->interval->event].info.name);
		put_text(out, row->interval->mark);
		if (row->load >= 0)
			fprintf(out, "%.3f", row->load);
		fprintf(out, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, row->samples, row->interval->lost,
			row->weight);
		put_leader(report, row, OP_TOP_APPLICATIONS);
		put_leader(report, row, OP_TOP_SYMBOLS);
		if (report->by_group)
			put_leader(report, row, OP_TOP_GROUPS);
		fputs("\r\n", out);
	}
	return NULL;
}

struct op_error *op_write_data_csv(const struct op_report *report)
{
	OP_AUTO_FREE struct op_data_lines lines = { 0 };
	FILE *out = report->out;

	OP_TRY(op_data_lines(&lines, report->profile, report->by_mapping, report->threshold));
	if (!report->no_header)
		fputs("event,application,mapping,variable,source,samples,weight,percent,"
		      "latency\r\n",
		      out);
	OP_EACH (line, lines) {
		put_text(out, report->profile->events.at[line->event].info.name);
		put_text(out, line->application);
		put_text(out, line->mapping);
		put_text(out, line->variable);
		put_text(out, op_data_usual_source(line));
		fprintf(out, "%" PRIu64 ",%" PRIu64 ",%.6f,", line->samples, line->weight,
			line->percent);
		if (line->timed_samples)
			fprintf(out, "%.1f", op_data_mean_latency(line));
		fputs("\r\n", out);
	}
	return NULL;
}

struct op_error *op_write_inventory_csv(const struct op_report *report)
{
	if (!report->no_header)
		fputs("directory,session,start,end,events,seconds,samples,bytes\r\n", report->out);
	OP_EACH (set, *report->inventory) {
		OP_AUTO_FREE char *events = op_list_join(&set->events, ",");

		put_text(report->out, set->directory);
		put_text(report->out, set->name);
		put_stretch(report->out, set->span);
		put_text(report->out, events);
		fprintf(report->out, "%.3f,%" PRIu64 ",%" PRIu64 "\r\n",
			(double)set->recorded_ns / OP_SECOND, set->samples, set->disk_bytes);
	}
	return NULL;
}

struct op_error *op_write_csv(const struct op_report *report)
{
	const char *owner = op_owner_field(report);

	if (!report->no_header)
		fprintf(report->out,
			"event,host,cgroup,cpu,tgid,tid,application,image,symbol,samples,weight,"
			"unit,percent%s%s%s\r\n",
			op_rows_have_owners(report) ? "," : "",
			op_rows_have_owners(report) ? owner : "",
			report->absolute ? ",amount,amount_unit,rate" : "");
	op_each_flat_row(report, put_row, (void *)report);
	return NULL;
}
