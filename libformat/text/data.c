/* Writes --data as text, with a line for each variable or mapping that was accessed. */
#include "libpp/views/data.h"
#include "libformat/text/text.h"
#include "libformat/text/writers.h"

struct layout {
	const struct op_report *report;
	bool shows_hardware; /* Some line has a latency or a data source, which a PMU reports. */
	bool shows_applications;
};

static void put_fields(const struct layout *layout, const char *const fields[7])
{
	const size_t widths[] = { 9,
				  9,
				  layout->shows_hardware ? 9 : 0,
				  layout->shows_hardware ? 14 : 0,
				  layout->shows_applications ? 25 : 0,
				  25,
				  !layout->report->by_mapping };
	OP_AUTO_FREE struct op_text_line line = { 0 };

	for (size_t i = 0; i < OP_LEN(widths); i++)
		if (widths[i])
			op_line_field(&line, widths[i], fields[i] ? fields[i] : "-");
	op_line_end(&line, layout->report->out);
}

static void put_line(const struct layout *layout, const struct op_data_line *line)
{
	OP_AUTO_FREE char *samples = op_format("%" PRIu64, line->samples);
	OP_AUTO_FREE char *latency =
		line->timed_samples ? op_format("%.0f", op_data_mean_latency(line)) : NULL;
	bool is_whole = layout->report->whole_paths;
	char percent[16];

	put_fields(layout,
		   (const char *[]){ samples, op_percent_text(percent, line->percent), latency,
				     op_data_usual_source(line),
				     is_whole ? line->application : op_base_name(line->application),
				     is_whole ? line->mapping : op_base_name(line->mapping),
				     line->variable });
}

struct op_error *op_write_data(const struct op_report *report)
{
	OP_AUTO_FREE struct op_data_lines lines = { 0 };
	struct layout layout = { .report = report };

	OP_TRY(op_data_lines(&lines, report->profile, report->by_mapping, report->threshold));
	OP_EACH (line, lines) {
		layout.shows_hardware |= line->timed_samples || op_data_usual_source(line);
		layout.shows_applications |= line->application != lines.at->application;
	}
	if (!report->no_header)
		op_put_header(report->out, "", report->profile, NULL);
	OP_EACH (line, lines) {
		bool is_first = line == lines.at || line[-1].event != line->event;

		if (is_first && report->profile->events.len > 1)
			op_put_owned_line(
				report->out, "\n",
				op_format("%s:",
					  report->profile->events.at[line->event].info.name));
		if (is_first && !report->no_header)
			put_fields(&layout, (const char *[]){ "samples", "%", "latency", "source",
							      "app name", "mapping", "variable" });
		put_line(&layout, line);
	}
	return NULL;
}
