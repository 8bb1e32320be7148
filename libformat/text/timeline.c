/* Writes --timeline as text: a row for each interval, with bookmarks and gaps between the rows. */
#include "libpp/views/timeline.h"
#include "libformat/text/remarks.h"
#include "libformat/text/text.h"
#include "libformat/text/writers.h"
#include "libutil/when.h"

#define BAR "####################"
#define SHOWN_LEADERS 2
#define LONGEST_NAME 28
#define OWNERS_WIDTH 40

#define WIDE_ENOUGH 130

/* A narrow terminal has no bars. */
static bool is_narrow(const struct op_report *report)
{
	return report->width && report->width < WIDE_ENOUGH;
}

static void put_name(struct op_buffer *out, const char *name, bool is_whole)
{
	size_t length = strlen(name);

	if (is_whole || length <= LONGEST_NAME) {
		op_put(out, name, length);
		return;
	}
	for (length = LONGEST_NAME - 2; length && (name[length] & 0xc0) == 0x80;)
		length--; /* Do not cut a UTF-8 character in two. */
	op_put_format(out, "%.*s..", (int)length, name);
}

/* Appends a field with the interval's hottest applications, cgroups or symbols. */
static void put_leaders(const struct op_report *report, struct op_text_line *line,
			const struct op_timeline_row *row, enum op_ranking ranking, int width)
{
	const struct op_leader *leaders = row->leaders[ranking];
	OP_AUTO_FREE struct op_buffer text = { 0 };

	for (size_t i = 0; i < (is_narrow(report) ? 1 : SHOWN_LEADERS) && leaders[i].weight; i++) {
		double percent = op_percent(leaders[i].weight, row->weight);

		if (i && percent < OP_MAX(report->threshold, 0.5))
			break;
		op_put(&text, ", ", i ? 2 : 0);
		put_name(&text,
			 op_timeline_leader_name(report->profile, row, ranking, i,
						 report->whole_paths),
			 report->whole_paths);
		op_put_format(&text, " %.0f%%", percent);
	}
	if (text.len)
		op_line_field(line, is_narrow(report) ? width / 2 : width, op_buffer_text(&text));
}

static void put_row(const struct op_report *report, struct op_text_line *line,
		    const struct op_timeline_row *row)
{
	struct op_time_text time = op_time_text(row->interval->span.from_wall_ns + OP_SEAMLESS_NS);
	int width = (int)strlen(BAR), filled = (int)(row->height * width + 0.5);
	OP_AUTO_FREE char *load =
		row->load < 0 ? op_strdup("    -") : op_format("%5.1f", row->load);
	OP_AUTO_FREE char *bar = op_format("|%-*.*s|", width, filled, BAR);

	*strrchr(time.text, ' ') = '\0';
	op_line_field(line, 21, time.text);
	op_line_field(line, 7, load);
	if (!is_narrow(report))
		op_line_field(line, 0, bar);
	op_line_number(line, op_samples_width(report->profile), row->samples);
	put_leaders(report, line, row, report->by_group ? OP_TOP_GROUPS : OP_TOP_APPLICATIONS,
		    OWNERS_WIDTH);
	put_leaders(report, line, row, OP_TOP_SYMBOLS, 0);
	op_line_end(line, report->out);
}

static void put_heading(const struct op_report *report, struct op_text_line *line)
{
	const struct op_profile *profile = report->profile;
	OP_AUTO_FREE char *owners = op_format(
		"top %s%ss", report->by_group ? op_profile_group_title(profile) : "application",
		profile->query->group.key == OP_KEY_PROCESS ? "e" : "");

	op_put_header(report->out, "", profile, NULL);
	op_line_field(line, 21, "from");
	op_line_field(line, is_narrow(report) ? 7 : 30, "load %");
	op_line_field(line, op_samples_width(profile),
		      op_samples_title(profile,
				       profile->intervals.len ? profile->intervals.at->event : 0));
	op_line_field(line, is_narrow(report) ? OWNERS_WIDTH / 2 : OWNERS_WIDTH, owners);
	op_line_field(line, 0, "top symbols");
	op_line_end(line, report->out);
}

static void explain_long_rows(const struct op_profile *profile)
{
	uint64_t asked_ns = profile->query->group.interval_ns, longest_ns = 0;

	/* Only intervals with samples count, because an idle period of any length is one window. */
	OP_EACH (context, profile->contexts) {
		struct op_time_range span = profile->intervals.at[context->interval].span;

		longest_ns = OP_MAX(longest_ns, span.until_wall_ns - span.from_wall_ns);
	}
	if (asked_ns && longest_ns >= asked_ns + asked_ns / 2)
		op_note(profile->query->notes,
			"note: some rows are as long as %s, because a row cannot be shorter than "
			"the stored windows; --window sets those when recording",
			op_duration_text(longest_ns).text);
}

struct op_error *op_write_timeline(const struct op_report *report)
{
	OP_AUTO_FREE struct op_timeline_row *rows =
		op_timeline_rows(report->profile, report->by_group);
	OP_AUTO_FREE struct op_text_line line = { 0 };

	if (!report->no_header)
		put_heading(report, &line);
	for (size_t i = 0; i < report->profile->intervals.len; i++) {
		const struct op_interval *interval = rows[i].interval;

		op_put_remarks_before(report->out, report->profile, i, true);
		if (interval->span.until_wall_ns > interval->span.from_wall_ns || rows[i].samples)
			put_row(report, &line, &rows[i]);
		if (interval->lost)
			op_put_owned_line(
				report->out, OP_REMARK,
				op_format("%" PRIu64 " %s were lost", interval->lost,
					  op_word_for_samples(
						  &report->profile->events.at[interval->event]
							   .info)));
		op_put_remarks_after(report->out, report->profile, i);
	}
	explain_long_rows(report->profile);
	return NULL;
}
