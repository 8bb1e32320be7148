#include "tools/optop/optop.h"

#include "libformat/text/writers.h"
#include "libpp/views/calls.h"

#define LEAST_CALLER_PERCENT 1 /* of the symbol's own */

/* Whether the row's stack has the symbol, and in which frame innermost. */
static uint32_t frame_with(const struct snapshot *snapshot, const struct entry *entry,
			   const struct op_profile_row *row, uint32_t frame)
{
	const struct op_profile *profile = snapshot->profile;
	const struct op_profile_context *context = &profile->contexts.at[row->context];

	if (context->event != snapshot->event || context->application != entry->application ||
	    context->owner != entry->group)
		return 0;
	while (frame && profile->frames.at[frame - 1].symbol != entry->symbol)
		frame = profile->frames.at[frame - 1].parent;
	return frame;
}

/* To the symbol's rows, with their stacks cut at it. */
static struct op_narrowing narrow(struct snapshot *snapshot, const struct entry *entry,
				  bool with_callees)
{
	struct op_narrowing whole = op_profile_narrow(snapshot->profile);

	for (size_t i = 0; i < whole.rows.len; i++) {
		uint32_t frame =
			frame_with(snapshot, entry, &whole.rows.at[i], whole.row_frames[i]);

		if (frame && (with_callees || whole.rows.at[i].symbol == entry->symbol))
			op_profile_keep_row(&whole, i, frame);
	}
	return whole;
}

static void add_line(void *lines, const char *raw)
{
	OP_PUSH(*(struct op_list *)lines, op_printable(raw));
}

void page_of_callers(struct snapshot *snapshot, const struct entry *entry, struct op_list *lines)
{
	OP_AUTO(op_profile_widen) struct op_narrowing whole = narrow(snapshot, entry, true);
	struct op_profile *profile = snapshot->profile;
	struct op_notes page = { add_line, lines };
	OP_AUTO_FREE struct op_tree tree = { 0 };
	size_t depth = 0;
	bool is_shown = true;

	op_note(&page, "Callers of %s, as shares of its %.2f%%", entry->name, entry->total);
	if (!profile->stack_depth)
		op_note(&page,
			"There are no call stacks; start the daemon with --callgraph=DEPTH.");
	op_tree_build(&tree, profile,
		      &(struct op_tree_shape){ snapshot->event, .bottom_up = true });
	for (uint32_t at = 0; (at = op_tree_next(&tree, at, is_shown, &depth));) {
		double percent = op_percent(tree.at[at].total.weight, tree.at->total.weight);

		is_shown = percent >= LEAST_CALLER_PERCENT;
		if (is_shown)
			op_note(&page, "%6.2f%% %*s%s", percent, (int)depth, "",
				op_tree_node_name(profile, &tree.at[at], false));
	}
}

void page_of_code(struct snapshot *snapshot, const struct entry *entry, struct op_list *lines)
{
	OP_AUTO(op_profile_widen) struct op_narrowing whole = narrow(snapshot, entry, false);
	const struct op_notes *usual = snapshot->query.notes;
	struct op_notes page = { add_line, lines };
	OP_AUTO_FREE char *text = NULL;
	size_t size;
	struct op_annotate request = { snapshot->profile,
				       .out = open_memstream(&text, &size),
				       "optop",
				       &op_text_listing,
				       .source = true,
				       .assembly = true,
				       .context = OP_ALL_LINES };

	if (!request.out)
		op_out_of_memory();
	op_note(&page, "Code of %s, which has %.2f%% itself", entry->name, entry->self);
	snapshot->query.notes = &page;
	if (entry->samples)
		op_failed(op_write_annotation(&request));
	else
		op_note(&page,
			"All its samples are in what it calls, so there is nothing to mark.");
	snapshot->query.notes = usual;
	fclose(request.out);

	/* The listing's heading is a comment. */
	char *rest = strstr(text, "*/\n");

	op_next_line(&rest);
	for (char *line; (line = op_next_line(&rest));) {
		struct op_buffer safe = { 0 };

		op_put_source_text(&safe, line, strlen(line));
		OP_PUSH(*lines, op_buffer_text(&safe));
	}
}
