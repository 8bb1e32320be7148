/* Writes a comparison as text: a line for each symbol, with the change in its share or rate. */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"
#include "libpp/views/compare.h"

static void put_change(struct op_text_line *line, const struct op_report *report, uint32_t event,
		       const struct op_change *change)
{
	const char *mark = change->is_significant ? "*" : "";
	bool is_gone = !change->newer.samples && change->older.samples;
	OP_AUTO_FREE char *text = is_gone ? op_format("---%s", mark)
				  : change->newer.samples && !change->older.samples
					  ? op_format("+++%s", mark)
					  : op_format(report->absolute ? "%+.1f%s" : "%+8.4f%s",
						      change->percent, mark);
	char share[16];

	if (report->absolute) {
		op_line_amount(line, op_samples_width(report->profile), report, event,
			       change->newer);
		op_line_decimal(line, 11, change->older_rate);
		op_line_decimal(line, 11, change->newer_rate);
	} else {
		op_line_number(line, op_samples_width(report->profile),
			       is_gone ? change->older.samples : change->newer.samples);
		if (report->width)
			op_line_field(line, 9, op_percent_text(share, change->older_percent));
		op_line_field(line, 9,
			      is_gone ? "---" : op_percent_text(share, change->newer_percent));
	}
	op_line_field(line, 10, text);
}

static void explain(const struct op_report *report, const struct op_comparison *comparison,
		    bool any_marked)
{
	const struct op_profile *newer = report->profile;
	bool has_waits = false;

	OP_EACH (event, newer->events)
		has_waits |= op_counts_amounts(event->info.kind);
	op_comparison_explain(comparison, report->older, newer, newer->query->notes);
	if (any_marked || !has_waits)
		op_note(newer->query->notes,
			any_marked ? "note: * marks a change that is larger than sampling noise"
				   : "note: no change is larger than sampling noise");
	if (has_waits)
		op_note(newer->query->notes,
			"note: changes in waiting are not tested against noise");
}

struct op_error *op_write_comparison(const struct op_report *report)
{
	OP_AUTO(op_comparison_deinit)
	struct op_comparison comparison = { .is_by_rate = report->absolute };
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };
	OP_AUTO(op_symbol_layout_deinit)
	struct op_symbol_layout layout = { .report = report, .columns = &columns };
	bool any_marked = false;
	uint64_t shown = 0;

	OP_TRY(op_compare(&comparison, report->older, report->profile,
			  op_report_symbol_keys(report)));
	op_comparison_sort(&comparison, &report->sort);
	op_columns_init(&columns, report->profile, 0);
	OP_EACH (pair, comparison) {
		OP_EACH (first, comparison) {
			if (first->profile != pair->profile)
				continue;
			layout.shows_applications |=
				pair->key.application != first->key.application;
			break;
		}
		layout.shows_images |=
			pair->key.image != pair->key.application || layout.shows_applications;
	}
	op_put_symbol_heading(&layout);
	OP_EACH (pair, comparison) {
		if (!op_pair_reaches(pair, columns.len, report->threshold) || ++shown > report->top)
			continue;
		op_put_symbol_start(&layout, "",
				    pair->profile->symbols.at[pair->key.symbol].is.start);
		for (size_t i = 0; i < columns.len; i++) {
			put_change(&layout.line, report, (uint32_t)i, &pair->changes[i]);
			any_marked |= pair->changes[i].is_significant;
		}
		op_put_symbol_names(&layout, pair->profile, &pair->key, pair->key.symbol, "");
	}
	explain(report, &comparison, any_marked);
	return NULL;
}
