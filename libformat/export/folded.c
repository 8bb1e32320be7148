/* Writes folded stacks, which flame graph tools read: "application;root;...;leaf COUNT". */
#include "libformat/export/writers.h"
#include "libpp/views/calls.h"

static char *folded_name(struct op_profile *profile, const struct op_tree_node *node)
{
	char *name = op_printable(op_tree_node_name(profile, node, false));

	for (char *at = name; (at = strchr(at, ';'));)
		*at = ':';
	return name;
}

struct op_error *op_write_folded(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	struct op_tree_shape shape = { op_columns_single_event(profile, profile->query->notes),
				       false, report->by_group, true };
	OP_AUTO_FREE struct op_tree tree = { 0 };
	OP_AUTO_FREE struct op_buffer line = { 0 };

	OP_AUTO_LIST struct op_list names = { 0 }; /* It caches each symbol's folded name. */
	size_t depth = 0;

	op_tree_build(&tree, profile, &shape);
	OP_AUTO_FREE size_t *length_at_depth = op_alloc(tree.len, sizeof *length_at_depth);

	names.at = op_alloc(names.len = profile->symbols.len, sizeof *names.at);
	for (uint32_t number = 0; (number = op_tree_next(&tree, number, true, &depth));) {
		const struct op_tree_node *node = &tree.at[number];
		OP_AUTO_FREE char *other =
			node->kind == OP_NODE_SYMBOL ? NULL : folded_name(profile, node);

		if (!other && !names.at[node->what])
			names.at[node->what] = folded_name(profile, node);
		const char *name = other ? other : names.at[node->what];

		line.len = length_at_depth[depth - 1];
		op_put(&line, ";", depth > 1);
		op_put(&line, name, strlen(name));
		length_at_depth[depth] = line.len;
		if (node->self.samples &&
		    op_percent(node->self.weight, tree.at->total.weight) >= report->threshold) {
			fwrite(line.at, 1, line.len, report->out);
			fprintf(report->out, " %" PRIu64 "\n", node->self.samples);
		}
	}
	return NULL;
}
