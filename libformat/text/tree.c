/* Writes --tree: the call stacks as an indented tree, top-down or bottom-up. */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"
#include "libpp/views/calls.h"

#define WIDE_ENOUGH 120

/* A narrow terminal needs its columns for the depth of the tree. */
static bool is_narrow(const struct op_report *report)
{
	return report->width && report->width < WIDE_ENOUGH;
}

static void put_node(const struct op_report *report, struct op_text_line *line,
		     const struct op_tree_node *node, size_t depth, uint32_t event, uint64_t whole)
{
	char kind[16];

	snprintf(kind, sizeof kind, "[%s]",
		 node->kind == OP_NODE_GROUP ? op_profile_group_title(report->profile)
					     : "application");
	op_line_amount(line, op_samples_width(report->profile), report, event,
		       (struct op_cell){ .samples = node->total.samples, node->total.weight });
	op_line_percent(line, 9, node->total.weight, whole);
	if (!is_narrow(report))
		op_line_amount(
			line, op_samples_width(report->profile), report, event,
			(struct op_cell){ .samples = node->self.samples, node->self.weight });
	op_line_percent(line, 9, node->self.weight, whole);
	op_line_name(line, 25, report,
		     node->kind == OP_NODE_SYMBOL
			     ? op_profile_image_name(report->profile,
						     report->profile->symbols.at[node->what].image,
						     report->whole_paths)
			     : kind);
	line->padding += (is_narrow(report) ? 1 : 2) * (depth - 1);
	op_line_field(line, 0, op_tree_node_name(report->profile, node, report->whole_paths));
	op_line_end(line, report->out);
}

struct op_error *op_write_tree(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	struct op_tree_shape shape = { op_columns_single_event(profile, profile->query->notes),
				       report->view == OP_VIEW_CALLERS_TREE, report->by_group,
				       false };
	OP_AUTO_FREE struct op_tree tree = { 0 };
	OP_AUTO_FREE struct op_text_line line = { 0 };
	size_t depth = 0;
	bool shown = true;

	op_tree_build(&tree, profile, &shape);
	if (!report->no_header) {
		op_put_header(report->out, "", profile, NULL);
		if (report->absolute)
			fprintf(report->out, "Totals are in %s.\n",
				op_amount_title(report, shape.event));
		op_line_field(&line, op_samples_width(profile), "total");
		op_line_field(&line, 9, "%");
		if (!is_narrow(report))
			op_line_field(&line, op_samples_width(profile), "self");
		op_line_field(&line, 9, is_narrow(report) ? "self %" : "%");
		op_line_name(&line, 25, report, "image name");
		op_line_field(&line, 0, "symbol name");
		op_line_end(&line, report->out);
	}
	for (uint32_t node = 0; (node = op_tree_next(&tree, node, shown, &depth));) {
		shown = op_percent(tree.at[node].total.weight, tree.at->total.weight) >=
			report->threshold;
		if (shown)
			put_node(report, &line, &tree.at[node], depth, shape.event,
				 tree.at->total.weight);
	}
	return NULL;
}
