#include "libformat/text/text.h"

#include "libformat/values.h"
#include "libpp/views/amounts.h"

#define LEAST_NAME_WIDTH 12

const char *op_percent_text(char text[16], double percent)
{
	if (percent <= 0)
		return "      0";
	snprintf(text, 16,
		 percent >= 99.99995 ? "%7.3f"
		 : percent > 0.001   ? "%7.4f"
				     : "%7.1e",
		 percent);
	return text;
}

const char *op_heat_color(double percent)
{
	return percent >= 5 ? "\033[1;31m" : percent >= 0.5 ? "\033[33m" : NULL;
}

void op_put_owned_line(FILE *out, const char *prefix, char *owned)
{
	OP_AUTO_FREE char *text = op_printable(owned);
	OP_AUTO_FREE char *line = op_format("%s%s", prefix, text);

	op_put_wrapped(out, line, strlen(prefix) + 2);
	free(owned);
}

static char *describe_column(const struct op_profile *profile, const struct op_column *column)
{
	struct op_buffer text = { 0 };

	if (column->tgid != OP_MERGED)
		op_put_format(&text, "Processes with a thread %sID of %u",
			      column->tid == OP_MERGED ? "group " : "",
			      column->tid == OP_MERGED ? column->tgid : column->tid);
	else
		op_put_format(&text, "Samples");
	if (column->cpu != OP_MERGED)
		op_put_format(&text, " on CPU %u", column->cpu);
	else if (column->tgid == OP_MERGED)
		op_put_format(&text, " not recorded apart");
	if (profile->events.len > 1)
		op_put_format(&text, ", of %s", profile->events.at[column->event].info.name);
	return op_buffer_text(&text);
}

struct prefixed {
	FILE *out;
	const char *prefix;
};

static void put_prefixed(void *context, const char *text)
{
	const struct prefixed *to = context;

	op_put_owned_line(to->out, to->prefix, op_strdup(text));
}

static void put_span(FILE *out, const char *prefix, const struct op_profile *profile)
{
	if (op_profile_is_about_time(profile))
		op_profile_explain_span(
			profile,
			&(struct op_notes){ put_prefixed, &(struct prefixed){ out, prefix } });
}

void op_put_header(FILE *out, const char *prefix, const struct op_profile *profile,
		   const struct op_columns *columns)
{
	op_put_owned_line(out, prefix,
			  op_format("CPU: %s, speed %g MHz (estimated)", profile->machine.cpu_model,
				    profile->machine.cpu_khz / 1000.0));
	for (uint32_t i = 0; i < profile->events.len; i++) {
		const struct op_event_info *event = &profile->events.at[i].info;
		OP_AUTO_FREE char *description = op_profile_event_description(profile, i);

		op_put_owned_line(
			out, prefix,
			op_format("Counted %s events (%s) with a unit mask of 0x%02" PRIx64
				  " (%s) count %" PRIu64,
				  event->name, description, event->unit_mask,
				  event->unit_mask ? "as given" : "No unit mask",
				  op_profile_event_count(profile, i)));
	}
	put_span(out, prefix, profile);
	if (columns && (columns->by_cpu || columns->by_thread))
		OP_EACH (column, *columns)
			op_put_owned_line(out, prefix, describe_column(profile, column));
}

void op_line_field(struct op_text_line *line, size_t width, const char *text)
{
	OP_RESERVE(line->text, line->text.len + line->padding + 1);
	memset(line->text.at + line->text.len, ' ', line->padding);
	line->text.len += line->padding;

	size_t start = line->text.len;

	op_put_printable(&line->text, text);
	if (line->cuts_fields && width)
		op_cut_to_width(&line->text, start, width - 1);
	size_t used = op_display_width((const char *)line->text.at + start, line->text.len - start);

	line->padding = used < width ? width - used : 1;
}

void op_line_name(struct op_text_line *line, size_t width, const struct op_report *report,
		  const char *text)
{
	line->cuts_fields = report->width && !report->whole_paths;
	op_line_field(line,
		      line->cuts_fields ? OP_MIN(width, OP_MAX(report->width / 6, LEAST_NAME_WIDTH))
					: width,
		      text);
	line->cuts_fields = false;
}

void op_line_number(struct op_text_line *line, size_t width, uint64_t number)
{
	char text[24] = "", *at = text + sizeof text - 1;

	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	op_line_field(line, width, at);
}

void op_line_decimal(struct op_text_line *line, size_t width, double number)
{
	char text[32];

	snprintf(text, sizeof text, number < 1000 ? "%.4f" : "%.0f", number);
	op_line_field(line, width, text);
}

const char *op_amount_text(char text[32], const struct op_report *report, uint32_t event,
			   struct op_cell cell)
{
	if (report->absolute)
		snprintf(text, 32, op_amount_is_time(report->profile, event) ? "%.2f" : "%.0f",
			 op_amount_of(report->profile, event, cell.weight));
	else
		snprintf(text, 32, "%" PRIu64, cell.samples);
	return text;
}

const char *op_amount_title(const struct op_report *report, uint32_t event)
{
	return report->absolute ? op_amount_unit(report->profile, event)
				: op_samples_title(report->profile, event);
}

void op_line_amount(struct op_text_line *line, size_t width, const struct op_report *report,
		    uint32_t event, struct op_cell cell)
{
	char text[32];

	if (report->absolute)
		op_line_field(line, width, op_amount_text(text, report, event, cell));
	else
		op_line_number(line, width, cell.samples);
}

void op_line_percent(struct op_text_line *line, size_t width, uint64_t part, uint64_t whole)
{
	char text[16];

	op_line_field(line, width, op_percent_text(text, op_percent(part, whole)));
}

void op_line_end(struct op_text_line *line, FILE *out)
{
	if (!line->most_width)
		line->most_width = op_terminal_width(out) ? op_terminal_width(out) : SIZE_MAX;
	if (line->text.len > line->most_width)
		op_cut_to_width(&line->text, 0, line->most_width);
	op_put(&line->text, "\n", 1);
	fwrite(line->text.at, 1, line->text.len, out);
	line->text.len = line->padding = 0;
}

void op_symbol_layout_init(struct op_symbol_layout *layout, const struct op_report *report,
			   const struct op_table *table)
{
	*layout = (struct op_symbol_layout){ .report = report, .columns = table->columns };
	OP_EACH (line, table->lines) {
		layout->shows_images |= line->key.image != line->key.application ||
					line->key.image != table->lines.at->key.image;
		layout->shows_applications |=
			line->key.application != table->lines.at->key.application;
	}
	/* If every image is its own application, the application field would only repeat it. */
	bool any_dependent = false;

	OP_EACH (line, table->lines)
		any_dependent |= line->key.image != line->key.application;
	layout->shows_applications &= any_dependent;
}

void op_symbol_layout_deinit(struct op_symbol_layout *layout)
{
	free(layout->line.text.at);
}

void op_put_symbol_heading(struct op_symbol_layout *layout)
{
	const struct op_report *report = layout->report;
	struct op_text_line *line = &layout->line;

	if (report->no_header)
		return;
	op_put_header(report->out, "", report->profile, layout->columns);
	if (report->older)
		put_span(report->out, "First group: ", report->older);
	if (report->addresses)
		op_line_field(line, 9, "vma");
	for (size_t i = 0; i < layout->columns->len; i++) {
		op_line_field(line, op_samples_width(report->profile),
			      op_amount_title(report, layout->columns->at[i].event));
		if (report->accumulated)
			op_line_field(line, 14, report->absolute ? "cum. amount" : "cum. samples");
		if (report->older && report->absolute) {
			op_line_field(line, 11, "old rate");
			op_line_field(line, 11, "new rate");
		} else if (report->older && report->width) {
			op_line_field(line, 9, "old %");
			op_line_field(line, 9, "new %");
		} else {
			op_line_field(line, 9, "%");
		}
		if (report->accumulated)
			op_line_field(line, 11, "cum. %");
		if (report->older)
			op_line_field(line, 10, "diff %");
	}
	if (report->debug_info)
		op_line_name(line, 28, report, "linenr info");
	if (layout->shows_images)
		op_line_name(line, 25, report, "image name");
	if (layout->shows_applications)
		op_line_name(line, 25, report, "app name");
	if (report->by_group)
		op_line_name(line, 33, report, op_profile_group_title(report->profile));
	op_line_field(line, 0, "symbol name");
	op_line_end(line, report->out);
}

void op_put_symbol_start(struct op_symbol_layout *layout, const char *indent, uint64_t address)
{
	char text[17];

	op_put(&layout->line.text, indent, strlen(indent));
	if (layout->report->addresses)
		op_line_field(&layout->line, 9, op_address_text(text, address));
}

void op_put_location(struct op_symbol_layout *layout, struct op_location location)
{
	OP_AUTO_FREE char *text =
		location.file ? op_format(location.line ? "%s:%u" : "%s",
					  layout->report->whole_paths ? location.file
								      : op_base_name(location.file),
					  location.line)
			      : NULL;

	op_line_name(&layout->line, 28, layout->report, text ? text : "(no location information)");
}

void op_put_symbol_names(struct op_symbol_layout *layout, struct op_profile *profile,
			 const struct op_line_key *key, uint32_t symbol, const char *suffix)
{
	const struct op_report *report = layout->report;
	struct op_text_line *line = &layout->line;

	if (report->debug_info)
		op_put_location(layout, op_profile_symbol_location(profile, symbol));
	if (layout->shows_images)
		op_line_name(line, 25, report,
			     op_profile_image_name(profile, profile->symbols.at[symbol].image,
						   report->whole_paths));
	if (layout->shows_applications)
		op_line_name(line, 25, report,
			     op_profile_image_name(profile, key->application, report->whole_paths));
	if (report->by_group)
		op_line_name(line, 33, report, op_group_name(key->group));
	op_line_field(line, 0, op_profile_symbol_name(profile, symbol));
	op_put(&line->text, suffix, strlen(suffix));
	op_line_end(line, report->out);
}
