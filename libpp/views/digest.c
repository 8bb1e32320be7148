#include "libpp/views/digest.h"

#include "libpp/views/compare.h"

/* The state for adding one profile, the newer or the older, to a digest. */
struct side {
	struct op_digest *digest;
	struct op_profile *profile, *newer;
	struct op_index *function_index, *node_index, *context_index;
	/*
	 * With `applications_match`, each profile has one application, and the two count as the
	 * same.
	 */
	bool compares, applications_match;
	/* The newer profile's number for each event; NULL on the newer side. */
	const uint32_t *newer_event;
	bool *is_application; /* For each image, whether it is some context's application. */
};

static uint32_t child_of(struct op_digest *digest, struct op_index *index, uint32_t parent,
			 uint32_t function)
{
	struct op_digest_node node = { parent, function };

	return OP_INTERN(*index, digest->nodes, &node, sizeof node);
}

static enum op_function_kind kind_of(const struct side *side, uint32_t image)
{
	switch (side->profile->images.at[image].info.kind) {
	case OP_IMAGE_ELF:
		return side->is_application[image] ? OP_FUNCTION_PROGRAM : OP_FUNCTION_LIBRARY;
	case OP_IMAGE_KERNEL:
	case OP_IMAGE_MODULE:
		return OP_FUNCTION_KERNEL;
	case OP_IMAGE_JIT:
		return OP_FUNCTION_JIT;
	default:
		return OP_FUNCTION_OTHER;
	}
}

/*
 * Returns the digest's function for a symbol, or if `symbol` is NULL for the application `image`.
 */
static uint32_t number_function(const struct side *side, uint32_t image, const uint32_t *symbol)
{
	struct op_profile *profile = side->profile;
	OP_AUTO_FREE struct op_buffer key = { 0 };

	if (!side->compares)
		op_put_format(&key, symbol ? "symbol %u" : "image %u", symbol ? *symbol : image);
	else if (!side->applications_match || !side->is_application[image])
		op_put_image_match_key(&key, profile, image);
	if (side->compares && symbol)
		op_put_symbol_match_key(&key, profile, *symbol);
	struct op_digest_function function = {
		op_strings_add(&side->newer->strings, op_buffer_text(&key)),
		symbol ? op_profile_symbol_name(profile, *symbol)
		       : op_profile_image_name(profile, image, false),
		op_profile_image_name(profile, image, true),
		symbol ? kind_of(side, image) : OP_FUNCTION_APPLICATION
	};

	return OP_INTERN(*side->function_index, side->digest->functions, &function,
			 sizeof function.key);
}

/* Returns the function at the top of a context's stacks: its group of processes, if it has one. */
static uint32_t number_top(const struct side *side, const struct op_profile_context *from)
{
	if (!from->owner)
		return number_function(side, from->application, NULL);
	OP_AUTO_FREE char *key = op_format("group %s", from->owner);
	struct op_digest_function function = { op_strings_add(&side->newer->strings, key),
					       from->owner, "", OP_FUNCTION_APPLICATION };

	return OP_INTERN(*side->function_index, side->digest->functions, &function,
			 sizeof function.key);
}

static uint32_t number_context(const struct side *side, const struct op_profile_context *from)
{
	struct op_digest_context context = {
		op_strings_add(&side->newer->strings,
			       op_group_name(op_profile_group(side->profile, from))),
		from->event,
		number_top(side, from),
		from->cpu,
		from->tgid,
		from->tid,
		from->interval,
		false
	};

	if (side->newer_event) {
		context.event = side->newer_event[from->event];
		context.is_older = true;
		context.interval = OP_MERGED;
	}
	if (side->compares)
		context.cpu = context.tgid = context.tid = OP_MERGED;
	uint32_t number =
		OP_INTERN(*side->context_index, side->digest->contexts, &context, sizeof context);

	side->digest->share_of_weight[number] =
		1 / (double)OP_MAX(side->profile->events.at[from->event].weight, 1);
	return number;
}

static void add_rows(const struct side *side, const uint32_t *function_of,
		     const uint32_t *context_of)
{
	const struct op_profile *profile = side->profile;
	struct op_digest *digest = side->digest;
	/* The node that each frame was last given, and the application's node above it. */
	OP_AUTO_FREE struct {
		uint32_t top, node;
	} *placed = op_alloc(profile->frames.len + 1, sizeof *placed);
	OP_AUTO_FREE OP_VEC(uint32_t) path = { 0 };

	OP_EACH (row, profile->rows) {
		uint32_t context = context_of[row->context],
			 frame = profile->row_frames[row - profile->rows.at];
		uint32_t top = child_of(digest, side->node_index, 0,
					digest->contexts.at[context].application);

		for (; frame && placed[frame].top != top;
		     frame = profile->frames.at[frame - 1].parent)
			OP_PUSH(path, frame);
		uint32_t node = frame ? placed[frame].node : top;

		while (path.len) {
			frame = path.at[--path.len];
			node = child_of(digest, side->node_index, node,
					function_of[profile->frames.at[frame - 1].symbol]);
			placed[frame].top = top;
			placed[frame].node = node;
		}
		OP_PUSH(digest->rows, { node, context, row->samples, row->weight });
	}
}

static void add_side(struct side *side)
{
	struct op_profile *profile = side->profile;
	OP_AUTO_FREE bool *is_application = op_alloc(profile->images.len, sizeof *is_application);
	uint32_t *function_of = op_alloc(profile->symbols.len, sizeof *function_of),
		 *context_of = op_alloc(profile->contexts.len, sizeof *context_of);

	side->is_application = is_application;
	OP_EACH (context, profile->contexts)
		is_application[context->application] = true;
	for (uint32_t i = 0; i < profile->contexts.len; i++)
		context_of[i] = number_context(side, &profile->contexts.at[i]);
	for (uint32_t i = 0; i < profile->symbols.len; i++)
		function_of[i] = number_function(side, profile->symbols.at[i].image, &i);
	add_rows(side, function_of, context_of);
	side->is_application = NULL;
	if (side->newer_event) {
		free(function_of);
		free(context_of);
	} else {
		side->digest->function_of_symbol = function_of;
		side->digest->context_of = context_of;
	}
}

static double share_of(const struct op_digest *digest, const struct op_digest_row *row)
{
	return (double)row->weight * digest->share_of_weight[row->context];
}

/*
 * Returns each node's share of the weight, with that of its descendants. The caller frees the
 * array.
 */
static double *total_shares(const struct op_digest *digest)
{
	double *totals = op_alloc(digest->nodes.len, sizeof *totals);

	OP_EACH (row, digest->rows)
		totals[row->node] += share_of(digest, row);
	for (size_t i = digest->nodes.len; i-- > 1;)
		totals[digest->nodes.at[i].parent] += totals[i];
	return totals;
}

static int heaviest_first(const void *first, const void *second, void *totals)
{
	uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
	int order = OP_COMPARE(((double *)totals)[b], ((double *)totals)[a]);

	return order ? order : OP_COMPARE(a, b);
}

/* A stable counting sort. It is used because a page of a long history has millions of rows. */
static void sort_rows(const struct op_digest *digest, const struct op_digest_row *from,
		      struct op_digest_row *to, bool is_by_node)
{
	size_t keys = is_by_node ? digest->nodes.len : digest->contexts.len;
	OP_AUTO_FREE size_t *next = op_alloc(keys + 1, sizeof *next);

	for (size_t i = 0; i < digest->rows.len; i++)
		next[(is_by_node ? from[i].node : from[i].context) + 1]++;
	for (size_t key = 1; key < keys; key++)
		next[key] += next[key - 1];
	for (size_t i = 0; i < digest->rows.len; i++)
		to[next[is_by_node ? from[i].node : from[i].context]++] = from[i];
}

/* Orders the rows by node and then by context, and adds up those that are equal in both. */
static void merge_rows(struct op_digest *digest)
{
	OP_AUTO_FREE struct op_digest_row *by_context =
		op_alloc(digest->rows.len, sizeof *by_context);
	struct op_digest_row *last = NULL;

	sort_rows(digest, digest->rows.at, by_context, false);
	sort_rows(digest, by_context, digest->rows.at, true);
	OP_EACH (row, digest->rows) {
		if (last && last->node == row->node && last->context == row->context) {
			last->samples += row->samples;
			last->weight += row->weight;
		} else {
			last = last ? last + 1 : row;
			*last = *row;
		}
	}
	digest->rows.len = last ? (size_t)(last - digest->rows.at) + 1 : 0;
}

/* Numbers the nodes depth-first, and drops those with no row at or below them. */
static void put_in_order(struct op_digest *digest)
{
	size_t count = digest->nodes.len;
	const struct op_digest_node *nodes = digest->nodes.at;
	OP_AUTO_FREE double *totals = total_shares(digest);
	OP_AUTO_FREE uint32_t *size = op_alloc(count, sizeof *size);
	OP_AUTO_FREE uint32_t *number = op_alloc(count, sizeof *number);
	OP_AUTO_FREE uint32_t *next_free = op_alloc(count, sizeof *next_free);
	OP_AUTO_FREE OP_VEC(uint32_t) order = { 0 };

	OP_EACH (row, digest->rows)
		for (uint32_t node = row->node; node && !size[node]; node = nodes[node].parent)
			size[node] = 1;
	for (size_t i = count; i-- > 1;) {
		size[nodes[i].parent] += size[i];
		if (size[i])
			OP_PUSH(order, (uint32_t)i);
	}
	struct op_digest_node *ordered = op_alloc(order.len + 1, sizeof *ordered);

	/*
	 * A parent is at least as heavy as its child and has a lower number, so it is placed first.
	 */
	if (order.len)
		qsort_r(order.at, order.len, sizeof *order.at, heaviest_first, totals);
	next_free[0] = 1;
	OP_EACH (node, order) {
		uint32_t parent = nodes[*node].parent;

		number[*node] = next_free[parent];
		next_free[parent] += size[*node];
		next_free[*node] = number[*node] + 1;
		ordered[number[*node]] =
			(struct op_digest_node){ number[parent], nodes[*node].function };
	}
	free(digest->nodes.at);
	digest->nodes.at = ordered;
	digest->nodes.len = digest->nodes.cap = order.len + 1;
	OP_EACH (row, digest->rows)
		row->node = number[row->node];
	merge_rows(digest);
}

static bool has_one_application(const struct op_profile *profile)
{
	OP_EACH (context, profile->contexts)
		if (context->application != profile->contexts.at->application)
			return false;
	return true;
}

struct op_error *op_digest_build(struct op_digest *digest, struct op_profile *newer,
				 struct op_profile *older)
{
	OP_AUTO_FREE struct op_index functions = { 0 };
	OP_AUTO_FREE struct op_index nodes = { 0 };
	OP_AUTO_FREE struct op_index contexts = { 0 };
	OP_AUTO_FREE uint32_t *newer_event =
		op_alloc(older ? older->events.len : 0, sizeof *newer_event);
	struct side side = {
		digest, newer,
		newer,	&functions,
		&nodes, &contexts,
		older,	older && has_one_application(older) && has_one_application(newer),
		NULL,	NULL
	};

	if (older)
		OP_TRY(op_match_events(older, newer, newer_event));
	digest->share_of_weight =
		op_alloc(newer->contexts.len + (older ? older->contexts.len : 0), sizeof(double));
	for (size_t i = 0; i <= OP_DIGEST_FOLDED; i++) {
		const char *name = i ? "[folded]" : "all";
		struct op_digest_function function = { name, name, "", OP_FUNCTION_OTHER };

		OP_INTERN(functions, digest->functions, &function, sizeof function.key);
	}
	child_of(digest, &nodes, 0, OP_DIGEST_ALL);
	add_side(&side);
	if (older) {
		side.profile = older;
		side.newer_event = newer_event;
		add_side(&side);
	}
	put_in_order(digest);
	return NULL;
}

void op_digest_fold(struct op_digest *digest, double least_share)
{
	OP_AUTO_FREE double *totals = total_shares(digest);
	OP_AUTO_FREE double *own = op_alloc(digest->functions.len, sizeof *own);
	/* For each node, the node itself if it is kept, and otherwise its nearest kept ancestor. */
	OP_AUTO_FREE uint32_t *kept = op_alloc(digest->nodes.len, sizeof *kept);
	OP_AUTO_FREE struct op_index index = { 0 };
	size_t count = digest->nodes.len;
	double folded = 0;

	OP_EACH (row, digest->rows)
		own[digest->nodes.at[row->node].function] += share_of(digest, row);
	for (uint32_t i = 1; i < digest->nodes.len; i++) {
		struct op_digest_node node = digest->nodes.at[i];

		kept[i] = node.function != OP_DIGEST_FOLDED && kept[node.parent] == node.parent &&
					  (!node.parent || totals[i] >= least_share)
				  ? i
				  : kept[node.parent];
	}
	OP_EACH (row, digest->rows) {
		struct op_digest_node leaf = digest->nodes.at[row->node];
		bool keeps_leaf =
			leaf.function != OP_DIGEST_FOLDED && own[leaf.function] >= least_share;

		bool is_childless = row->node + 1 == count ||
				    digest->nodes.at[row->node + 1].parent != row->node;

		if (kept[row->node] == row->node ||
		    (keeps_leaf && is_childless && kept[row->node] == leaf.parent))
			continue;
		folded += share_of(digest, row);
		row->node = child_of(digest, &index, kept[row->node], OP_DIGEST_FOLDED);
		if (keeps_leaf)
			row->node = child_of(digest, &index, row->node, leaf.function);
	}
	digest->folded_below = least_share;
	digest->folded = folded ? folded / totals[0] : 0;
	put_in_order(digest);
}

void op_digest_deinit(struct op_digest *digest)
{
	free(digest->functions.at);
	free(digest->nodes.at);
	free(digest->contexts.at);
	free(digest->rows.at);
	free(digest->share_of_weight);
	free(digest->function_of_symbol);
	free(digest->context_of);
}
