#include "libpp/views/calls.h"

#include "libutil/trie_index.h"

/* A pair of symbols, of which one calls the other. */
struct arc {
	uint32_t caller, callee;
	size_t last_row; /* The last row that was counted for it, plus one. */
};

static struct op_line_key key_for(const struct op_profile *profile, struct op_line_key key,
				  uint32_t symbol, uint32_t other)
{
	key.image = profile->symbols.at[symbol].image;
	key.symbol = symbol;
	key.other = other;
	return key;
}

void op_call_graph_build(struct op_call_graph *graph, struct op_profile *profile,
			 const struct op_columns *columns, unsigned by)
{
	const struct op_frame_node *frames = profile->frames.at;
	OP_AUTO_FREE uint32_t *arc_into = op_alloc(profile->frames.len + 1, sizeof *arc_into);
	OP_AUTO_FREE OP_VEC(struct arc) arcs = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	graph->functions = graph->callers = graph->callees =
		(struct op_table){ .profile = profile, .columns = columns, .by = by };
	for (size_t i = 0; i < profile->frames.len; i++)
		if (frames[i].parent)
			arc_into[i + 1] =
				OP_INTERN(index, arcs,
					  (&(struct arc){ frames[frames[i].parent - 1].symbol,
							  frames[i].symbol, 0 }),
					  offsetof(struct arc, last_row));
	for (size_t i = 0; i < profile->rows.len; i++) {
		const struct op_profile_row *row = &profile->rows.at[i];
		struct op_line_key key = op_table_key(&graph->functions, row);
		uint32_t column = columns->of_context[row->context];

		op_table_add(&graph->functions, &key, column, row->samples, row->weight);
		for (uint32_t frame = profile->row_frames[i]; arcs.at && frames[frame - 1].parent;
		     frame = frames[frame - 1].parent) {
			struct arc *arc = &arcs.at[arc_into[frame]];

			if (arc->last_row == i + 1)
				continue;
			arc->last_row = i + 1;
			key = key_for(profile, key, arc->caller, arc->callee);
			op_table_add(&graph->callees, &key, column, row->samples, row->weight);
		}
	}
	OP_EACH (cell, graph->callees.cells) {
		struct op_line_key down = graph->callees.lines.at[cell->line].key;
		struct op_line_key up = key_for(profile, down, down.other, down.symbol),
				   own = key_for(profile, down, down.symbol, 0);

		op_table_add(&graph->callers, &up, cell->column, cell->samples, cell->weight);
		op_table_add(&graph->functions, &own, cell->column, 0, 0);
	}
	op_table_finish(&graph->functions);
	op_table_finish(&graph->callers);
	op_table_finish(&graph->callees);
}

struct op_error *op_call_graph_arrange(struct op_call_graph *graph)
{
	bool any_shown = false;
	OP_EACH (line, graph->functions.lines) {
		line->hidden |=
			!op_profile_wants_symbol(graph->functions.profile, line->key.symbol);
		any_shown |= !line->hidden;
	}
	if (!any_shown)
		return op_profile_explain_filters(graph->functions.profile);
	op_table_sort(&graph->callers, &(struct op_sort){ .reverse = true });
	op_table_sort(&graph->callees, &(struct op_sort){ 0 });

	op_table_nest(&graph->callers, &graph->functions);
	graph->caller_runs = op_memdup(graph->functions.lines.at,
				       graph->functions.lines.len * sizeof *graph->caller_runs);
	op_table_nest(&graph->callees, &graph->functions);
	return NULL;
}

void op_call_graph_deinit(struct op_call_graph *graph)
{
	op_table_deinit(&graph->functions);
	op_table_deinit(&graph->callers);
	op_table_deinit(&graph->callees);
	free(graph->caller_runs);
}

struct builder {
	struct op_tree *tree;
	struct op_profile *profile;
	const struct op_tree_shape *shape;
	struct op_trie_index child_index;
	/* It maps an interned name and a kind to the first number that had them. */
	struct op_map first_with_name;
	/* For each symbol, the first symbol with the same name, plus one; 0 until it is needed. */
	uint32_t *same_symbol;
};

const char *op_tree_node_name(struct op_profile *profile, const struct op_tree_node *node,
			      bool whole_path)
{
	if (node->kind == OP_NODE_GROUP)
		return op_group_name(op_profile_group(profile, &profile->contexts.at[node->what]));
	return node->kind == OP_NODE_SYMBOL
		       ? op_profile_symbol_name(profile, (uint32_t)node->what)
		       : op_profile_image_name(profile, (uint32_t)node->what, whole_path);
}

/* Returns the first symbol, image or context that was met with the same name as `what`. */
static uint32_t first_of_name(struct builder *builder, uint32_t kind, uint32_t what)
{
	const char *name = op_tree_node_name(
		builder->profile, &(struct op_tree_node){ .kind = kind, .what = what }, false);
	uint64_t key = (uintptr_t)op_strings_add(&builder->profile->strings, name) + kind;

	if (!op_map_get(&builder->first_with_name, key))
		op_map_put(&builder->first_with_name, key, op_memdup(&what, sizeof what));
	return *(uint32_t *)op_map_get(&builder->first_with_name, key);
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t kind, uint32_t what)
{
	if (kind == OP_NODE_SYMBOL && builder->shape->by_name) {
		if (!builder->same_symbol[what])
			builder->same_symbol[what] = first_of_name(builder, kind, what) + 1;
		what = builder->same_symbol[what] - 1;
	}
	struct op_tree_node node = { .parent = parent, .kind = kind, .what = what };

	return OP_INTERN_CHILD(builder->child_index, *builder->tree, &node,
			       offsetof(struct op_tree_node, self), parent + 1);
}

static void add_to(struct op_sum *sum, uint64_t samples, uint64_t weight)
{
	sum->samples += samples;
	sum->weight += weight;
}

struct ranked {
	uint64_t weight;
	uint32_t node;
};

/* Adds each node's total to its ancestors, and links the children of each node heaviest first. */
static void link_nodes(struct op_tree *tree)
{
	OP_AUTO_FREE OP_VEC(struct ranked) order = { 0 };

	for (size_t i = tree->len; i-- > 1;) {
		add_to(&tree->at[tree->at[i].parent].total, tree->at[i].total.samples,
		       tree->at[i].total.weight);
		OP_PUSH(order, { tree->at[i].total.weight, (uint32_t)i });
	}
	/*
	 * The sort is stable, so equal nodes stay in reverse order until the linking reverses them.
	 */
	OP_SORT_BY_KEY(order);
	OP_EACH (entry, order) {
		struct op_tree_node *parent = &tree->at[tree->at[entry->node].parent];

		tree->at[entry->node].next_sibling = parent->first_child;
		parent->first_child = entry->node;
	}
}

/*
 * The tree node that a frame was last given, and the application's node above it. Most stacks share
 * their outer frames, so this saves walking them again.
 */
struct placed {
	uint32_t top, node;
};

/*
 * Returns the node of a stack below `top`, and adds the nodes that it lacks. `path` is scratch
 * space.
 */
static uint32_t descend(struct builder *builder, struct placed *placed, uint32_t *path,
			uint32_t top, uint32_t frame)
{
	const struct op_frame_node *frames = builder->profile->frames.at;
	size_t depth = 0;

	for (; frame && placed[frame].top != top; frame = frames[frame - 1].parent)
		path[depth++] = frame;
	uint32_t node = frame ? placed[frame].node : top;

	while (depth--) {
		node = child_of(builder, node, OP_NODE_SYMBOL, frames[path[depth] - 1].symbol);
		placed[path[depth]] = (struct placed){ top, node };
	}
	return node;
}

void op_tree_build(struct op_tree *tree, struct op_profile *profile,
		   const struct op_tree_shape *shape)
{
	struct builder builder = { tree, profile, shape,
				   .same_symbol =
					   op_alloc(profile->symbols.len, sizeof(uint32_t)) };
	OP_AUTO_FREE struct placed *placed = op_alloc(profile->frames.len + 1, sizeof *placed);
	OP_AUTO_FREE uint32_t *path = op_alloc(profile->frames.len, sizeof *path);

	child_of(&builder, UINT32_MAX, OP_NODE_GROUP, 0);
	for (size_t i = 0; i < profile->rows.len; i++) {
		const struct op_profile_row *row = &profile->rows.at[i];
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		uint32_t node = 0, leaf = 0;

		if (context->event != shape->event)
			continue;
		uint32_t application = shape->by_name ? first_of_name(&builder, OP_NODE_APPLICATION,
								      context->application)
						      : context->application;

		if (shape->by_group)
			node = child_of(&builder, node, OP_NODE_GROUP,
					first_of_name(&builder, OP_NODE_GROUP, row->context));
		for (uint32_t frame = profile->row_frames[i]; shape->bottom_up && frame;
		     frame = profile->frames.at[frame - 1].parent) {
			node = child_of(&builder, node, OP_NODE_SYMBOL,
					profile->frames.at[frame - 1].symbol);
			leaf = leaf ? leaf : node;
		}
		node = child_of(&builder, node, OP_NODE_APPLICATION, application);
		if (!shape->bottom_up)
			leaf = node = descend(&builder, placed, path, node, profile->row_frames[i]);
		add_to(&tree->at[leaf].self, row->samples, row->weight);
		add_to(&tree->at[node].total, row->samples, row->weight);
	}
	link_nodes(tree);
	free(builder.child_index.slots);
	free(builder.same_symbol);
	op_map_destroy(&builder.first_with_name, free);
}

uint32_t op_tree_next(const struct op_tree *tree, uint32_t node, bool enter, size_t *depth)
{
	if (enter && tree->at[node].first_child) {
		++*depth;
		return tree->at[node].first_child;
	}
	for (; node && !tree->at[node].next_sibling; node = tree->at[node].parent)
		--*depth;
	return node ? tree->at[node].next_sibling : 0;
}
