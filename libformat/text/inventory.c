/* Writes --sessions as text, with a line for each stored session. */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"
#include "libutil/when.h"

static void put_details(FILE *out, const struct op_stored_set *set)
{
	OP_EACH (part, set->parts)
		if (part->grain || set->parts.len > 1)
			fprintf(out, "    %s to %s: %s\n",
				op_time_text(part->span.from_wall_ns).text,
				op_time_text(part->span.until_wall_ns).text,
				op_grain_info(part->grain)->description);
	OP_EACH (mark, set->marks)
		op_put_owned_line(
			out, "    ",
			op_format("%s mark:%s", op_time_text(mark->wall_ns).text, mark->text));
}

static void put_fields(FILE *out, const char *const fields[7])
{
	static const size_t widths[] = { 17, 27, 27, 13, 12, 11, 0 };
	OP_AUTO_FREE struct op_text_line line = { 0 };

	for (size_t i = 0; i < OP_LEN(widths); i++)
		op_line_field(&line, widths[i], fields[i]);
	op_line_end(&line, out);
}

struct op_error *op_write_inventory(const struct op_report *report)
{
	OP_EACH (set, *report->inventory) {
		OP_AUTO_FREE char *samples = op_format("%" PRIu64, set->samples);
		OP_AUTO_FREE char *size = op_format_size(set->disk_bytes);
		OP_AUTO_FREE char *events = op_list_join(&set->events, ",");
		bool is_first = set == report->inventory->at;

		if (!report->no_header && (is_first || set[-1].directory != set->directory)) {
			op_put_owned_line(report->out, is_first ? "" : "\n",
					  op_format("%s:", set->directory));
			put_fields(report->out,
				   (const char *[]){ "session", "from", "to", "recorded", "samples",
						     "size", "events" });
		}
		put_fields(report->out,
			   (const char *[]){ set->name, op_time_text(set->span.from_wall_ns).text,
					     op_time_text(set->span.until_wall_ns).text,
					     op_duration_text(set->recorded_ns).text, samples, size,
					     events });
		put_details(report->out, set);
	}
	return NULL;
}
