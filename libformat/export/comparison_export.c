/* Writes a comparison as CSV or JSON, with a row for each function and event. */
#include "libformat/export/json_stream.h"
#include "libformat/export/rows.h"
#include "libformat/export/writers.h"
#include "libpp/views/amounts.h"
#include "libpp/views/compare.h"

static json_t *side_of(const char *side, struct op_cell cell, double percent, double amount,
		       double rate)
{
	return json_pack("{s+ I s+ f s+ f s+ f}", side, "_samples", op_json_int(cell.samples), side,
			 "_percent", percent, side, "_amount", amount, side, "_rate", rate);
}

/* Its members are in the order of the CSV's columns. */
static json_t *row_of(const struct op_report *report, const struct op_pair *pair, uint32_t event)
{
	const struct op_change *change = &pair->changes[event];
	struct op_profile *profile = pair->profile;
	json_t *row = json_pack(
		"{so so so so ss}", "event",
		op_json_text(report->profile->events.at[event].info.name), "application",
		op_json_text(op_profile_image_name(profile, pair->key.application, true)), "image",
		op_json_text(op_profile_image_name(profile, pair->key.image, true)), "symbol",
		op_json_text(op_profile_symbol_name(profile, pair->key.symbol)), "amount_unit",
		op_amount_unit(report->profile, event));

	op_json_joined(row, side_of("old", change->older, change->older_percent,
				    change->older_amount, change->older_rate));
	op_json_joined(row, side_of("new", change->newer, change->newer_percent,
				    change->newer_amount, change->newer_rate));
	op_json_joined(row,
		       json_pack("{ss so sb}", "change_of", report->absolute ? "rate" : "share",
				 "change_percent",
				 change->older.samples ? json_real(change->percent) : json_null(),
				 "significant", change->is_significant));
	if (report->by_group)
		json_object_set_new(row, op_owner_field(report), op_json_text(pair->key.group));
	return row;
}

static struct op_error *write_rows(const struct op_report *report, bool is_json)
{
	OP_AUTO(op_comparison_deinit)
	struct op_comparison comparison = { .is_by_rate = report->absolute };
	struct op_profile *profile = report->profile;
	struct op_json_list rows = { .out = report->out };

	OP_TRY(op_compare(&comparison, report->older, profile, op_report_symbol_keys(report)));
	op_comparison_sort(&comparison, &report->sort);
	if (is_json) {
		op_json_put_heading(report, &rows);
		op_comparison_explain(&comparison, report->older, profile,
				      &(struct op_notes){ op_json_put_note, &rows });
		op_json_put_item(op_json_begin_list(&rows, "],\n\"old_span\":"),
				 op_json_span(&report->older->coverage));
		op_json_begin_list(&rows, ",\n\"rows\": [");
	}
	OP_EACH (pair, comparison) {
		for (uint32_t event = 0; event < profile->events.len; event++) {
			const struct op_change *change = &pair->changes[event];

			if (!(change->older.samples || change->newer.samples) ||
			    !op_pair_reaches(pair, profile->events.len, report->threshold))
				continue;
			if (is_json)
				op_json_put_item(&rows, row_of(report, pair, event));
			else
				op_put_csv_row(report->out, row_of(report, pair, event),
					       !rows.count++ && !report->no_header);
		}
	}
	fputs(is_json ? "]}\n" : "", report->out);
	op_comparison_explain(&comparison, report->older, profile, profile->query->notes);
	return NULL;
}

struct op_error *op_write_comparison_csv(const struct op_report *report)
{
	return write_rows(report, false);
}

struct op_error *op_write_comparison_json(const struct op_report *report)
{
	return write_rows(report, true);
}
