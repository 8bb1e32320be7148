/* CSV as in RFC 4180. */
#include "libformat/cells.h"
#include "libformat/rows.h"
#include "libpp/data.h"
#include "libpp/timeline.h"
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
	FILE *out = context;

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
	put_text(out, row->event->unit);
	fprintf(out, "%.6f\r\n", row->percent);
}

static void put_stretch(FILE *out, struct op_stretch span)
{
	fprintf(out, "%s,%s,", op_iso_time_text(span.from_wall_ns).text,
		op_iso_time_text(span.until_wall_ns).text);
}

struct op_error *op_write_timeline_csv(const struct op_report *report)
{
	OP_AUTO_FREE struct op_timeline_row *rows =
		op_timeline_rows(report->profile, report->by_cgroup);
	struct op_profile *profile = report->profile;
	FILE *out = report->out;

	if (!report->no_header)
		fprintf(out,
			"start,end,event,mark,application,symbol,load,samples,lost,weight%s%s\r\n",
			report->by_cgroup ? "," : "",
			report->by_cgroup ? op_profile_group_title(profile) : "");
	for (const struct op_timeline_row *row = rows; row < rows + profile->intervals.len; row++) {
		put_stretch(out, row->interval->span);
		put_text(out, profile->events.at[row->interval->event].info.name);
		put_text(out, row->interval->mark);
		put_text(out, op_timeline_leader_name(profile, row, OP_TOP_APPLICATIONS, 0, true));
		put_text(out, op_timeline_leader_name(profile, row, OP_TOP_SYMBOLS, 0, true));
		if (row->load >= 0)
			fprintf(out, "%.3f", row->load);
		fprintf(out, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, row->samples, row->interval->lost,
			row->weight);
		if (report->by_cgroup) {
			fputc(',', out);
			op_put_csv_text(
				out, op_timeline_leader_name(profile, row, OP_TOP_GROUPS, 0, true));
		}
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
	if (!report->no_header)
		fputs("event,host,cgroup,cpu,tgid,tid,application,image,symbol,samples,weight,unit,"
		      "percent\r\n",
		      report->out);
	op_each_flat_row(report, put_row, report->out);
	return NULL;
}
