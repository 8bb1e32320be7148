/* Writes a flame graph as static SVG, with no script. Each frame's tooltip has its numbers. */
#include "libformat/html/writers.h"
#include "libformat/xml_writer.h"
#include "libpp/views/calls.h"
#include "libpp/views/digest.h"
#include "libutil/when.h"

#include <math.h>

/* These sizes are in pixels. */
#define WIDTH 1200
#define MARGIN 10
#define TOP 58
#define ROW 17
#define LETTER 7.0 /* The width of one character. */
#define LEAST_WIDTH 0.3

struct frame {
	uint64_t samples, weight; /* They include the frame's callees. */
	uint64_t older;		  /* The weight in the baseline of a comparison. */
	double left, width;
	double next_left; /* Where the frame's next child starts. */
	uint32_t depth;
};

/* The legend's name and the colour for each `enum op_function_kind`. */
static const char *const kinds[][2] = { { "other", "#c9ccd1" },	  { "application", "#dfe3e8" },
					{ "program", "#f0b95a" }, { "library", "#8fcdf0" },
					{ "kernel", "#e0a9c8" },  { "JIT", "#6cc7ab" } };

static void put_number(xmlTextWriter *xml, const char *name, double number)
{
	xmlTextWriterWriteFormatAttribute(xml, BAD_CAST name, "%.1f", number);
}

static void put_box(xmlTextWriter *xml, double x, double y, double width, double height,
		    const char *fill)
{
	op_xml_open(xml, "rect");
	put_number(xml, "x", x);
	put_number(xml, "y", y);
	put_number(xml, "width", width);
	put_number(xml, "height", height);
	op_xml_text(xml, "fill", fill);
	op_xml_close(xml);
}

static void put_label(xmlTextWriter *xml, double x, double y, double width, const char *raw)
{
	OP_AUTO_FREE char *text = op_printable(raw);
	int room = (int)(width / LETTER);
	bool fits = xmlUTF8Strlen(BAD_CAST text) <= room;

	if (room < 3)
		return;
	op_xml_open(xml, "text");
	put_number(xml, "x", x);
	put_number(xml, "y", y);
	xmlTextWriterWriteFormatString(xml, "%.*s%s", xmlUTF8Strsize(BAD_CAST text, room - !fits),
				       text, fits ? "" : "…");
	op_xml_close(xml);
}

/* Returns the change in the frame's share since the baseline, in percentage points. */
static double change_of(const struct frame *frame, const struct frame *root)
{
	return op_percent(frame->weight, root->weight) - op_percent(frame->older, root->older);
}

/* Sums and places the frames. Returns the greatest depth of a frame that is wide enough to draw. */
static uint32_t lay_out(struct frame *frames, const struct op_digest *digest, uint32_t event,
			double least_width)
{
	uint32_t deepest = 0;

	OP_EACH (row, digest->rows) {
		const struct op_digest_context *context = &digest->contexts.at[row->context];

		if (context->event != event)
			continue;
		frames[row->node].samples += context->is_older ? 0 : row->samples;
		*(context->is_older ? &frames[row->node].older : &frames[row->node].weight) +=
			row->weight;
	}
	for (size_t i = digest->nodes.len; i-- > 1;) {
		struct frame *parent = &frames[digest->nodes.at[i].parent];

		parent->samples += frames[i].samples;
		parent->weight += frames[i].weight;
		parent->older += frames[i].older;
	}
	frames->left = frames->next_left = MARGIN;
	frames->width = WIDTH - 2 * MARGIN;
	for (size_t i = 1; i < digest->nodes.len; i++) {
		struct frame *frame = &frames[i], *parent = &frames[digest->nodes.at[i].parent];

		frame->depth = parent->depth + 1;
		frame->left = frame->next_left = parent->next_left;
		frame->width = frames->width * op_percent(frame->weight, frames->weight) / 100;
		parent->next_left += frame->width;
		deepest = frame->width >= least_width ? OP_MAX(deepest, frame->depth) : deepest;
	}
	return deepest;
}

static void put_heading(xmlTextWriter *xml, const struct op_report *report, uint32_t event)
{
	static const char *const changes[][2] = { { "grew", "#f08a78" }, { "shrank", "#78aaf0" } };
	const struct op_profile *profile = report->profile;
	const struct op_event_info *info =
		event < profile->events.len ? &profile->events.at[event].info : NULL;
	OP_AUTO_FREE char *title = op_format("%s: %s, from %s, for %s", profile->machine.host,
					     info ? op_sampled_event(info) : "no samples",
					     op_time_text(profile->coverage.span.from_wall_ns).text,
					     op_duration_text(profile->coverage.span.until_wall_ns -
							      profile->coverage.span.from_wall_ns)
						     .text);

	put_label(xml, MARGIN, 20, WIDTH - 2 * MARGIN, title);
	for (size_t i = 0;
	     i < (report->older ? OP_LEN(changes) : OP_LEN(kinds) - OP_FUNCTION_PROGRAM); i++) {
		const char *const *entry =
			report->older ? changes[i] : kinds[OP_FUNCTION_PROGRAM + i];

		put_box(xml, MARGIN + 100.0 * (double)i, 32, 12, 12, entry[1]);
		put_label(xml, MARGIN + 100.0 * (double)i + 18, 42, 80, entry[0]);
	}
}

static void put_frame(xmlTextWriter *xml, const struct op_digest_function *function,
		      const struct frame *frame, double y, const char *numbers, const char *fill)
{
	OP_AUTO_FREE char *raw = op_format("%s (%s)", function->name, numbers);
	OP_AUTO_FREE char *title = op_printable(raw);

	op_xml_open(xml, "g");
	xmlTextWriterWriteElement(xml, BAD_CAST "title", BAD_CAST title);
	put_box(xml, frame->left, y, frame->width - (frame->width > 2 ? 0.7 : 0), ROW - 1, fill);
	put_label(xml, frame->left + 3, y + 12, frame->width - 5, function->name);
	op_xml_close(xml);
}

struct op_error *op_write_svg(const struct op_report *report)
{
	OP_AUTO(op_digest_deinit) struct op_digest digest = { 0 };
	struct op_profile *profile = report->profile;
	uint32_t event = op_columns_single_event(profile, profile->query->notes);
	double least_width = OP_MAX(LEAST_WIDTH, (WIDTH - 2 * MARGIN) * report->threshold / 100),
	       most_change = 1;

	uint64_t gone = 0;

	OP_TRY(op_digest_build(&digest, profile, report->older));
	OP_AUTO_FREE struct frame *frames = op_alloc(digest.nodes.len, sizeof *frames);
	uint32_t deepest = lay_out(frames, &digest, event, least_width),
		 height = TOP + (deepest + 1) * ROW + MARGIN;
	xmlTextWriter *xml = op_xml_begin(report->out);

	op_xml_open(xml, "svg");
	op_xml_text(xml, "xmlns", "http://www.w3.org/2000/svg");
	xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "viewBox", "0 0 %d %u", WIDTH, height);
	put_number(xml, "width", WIDTH);
	put_number(xml, "height", height);
	op_xml_text(xml, "font-family", "monospace");
	op_xml_text(xml, "font-size", "11.5");
	put_box(xml, 0, 0, WIDTH, height, "#fff");
	put_heading(xml, report, event);
	for (size_t i = 1; i < digest.nodes.len; i++)
		gone += !frames[i].weight && frames[digest.nodes.at[i].parent].weight
				? frames[i].older
				: 0;
	OP_AUTO_FREE char *absence =
		op_format("%.1f%% of the first group is in stacks that are gone",
			  op_percent(gone, frames->older));

	if (gone)
		put_label(xml, MARGIN + 220, 42, WIDTH, absence);
	for (size_t i = 0; i < digest.nodes.len; i++)
		most_change = OP_MAX(most_change, fabs(change_of(&frames[i], frames)));
	for (size_t i = 0; i < digest.nodes.len; i++) {
		const struct op_digest_function *function =
			&digest.functions.at[digest.nodes.at[i].function];
		double change = change_of(&frames[i], frames),
		       strength = sqrt(fabs(change) / most_change);
		char numbers[100], fill[32];

		if (frames[i].width < least_width)
			continue;
		int length = snprintf(numbers, sizeof numbers, "%" PRIu64 " %s, %.2f%%",
				      frames[i].samples, op_samples_title(profile, event),
				      op_percent(frames[i].weight, frames->weight));

		if (report->older)
			snprintf(numbers + length, sizeof numbers - (size_t)length,
				 ", %+.2f points", change);
		snprintf(fill, sizeof fill, "rgb(%.0f,%.0f,%.0f)",
			 232 + strength * (change > 0 ? 8 : -112),
			 232 - strength * (change > 0 ? 94 : 62),
			 232 + strength * (change > 0 ? -112 : 8));
		put_frame(xml, function, &frames[i], TOP + frames[i].depth * ROW, numbers,
			  report->older ? fill : kinds[function->kind][1]);
	}
	op_xml_finish(xml);
	return NULL;
}
