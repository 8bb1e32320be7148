#include "libpp/load/thinning.h"

#include "libdb/segment/fold.h"

#define ROW_KEY_SIZE offsetof(struct op_profile_row, samples)
#define MOST_SHARE 0.05

struct leaf {
	uint64_t offset, image; /* These two are the key. */
	double share;
};

/* The rows that are being thinned, and the shares that they give each caller and each leaf. */
struct batch {
	struct op_profile_rows rows;
	size_t node_count; /* Nodes that were added later are fold markers, and have no share. */
	double *of_node;   /* By node, from 0. It includes the rows of the node's descendants. */
	OP_VEC(struct leaf) leaves;
	uint32_t *leaf_of_row;
};

static void batch_deinit(struct batch *batch)
{
	free(batch->rows.at);
	free(batch->of_node);
	free(batch->leaves.at);
	free(batch->leaf_of_row);
}

static void weigh(struct batch *batch, const struct op_profile *profile)
{
	OP_AUTO_FREE double *totals = op_alloc(profile->events.len, sizeof *totals);
	OP_AUTO_FREE struct op_index index = { 0 };

	batch->node_count = profile->nodes.len;
	batch->of_node = op_alloc(batch->node_count + 1, sizeof *batch->of_node);
	batch->leaf_of_row = op_alloc(batch->rows.len, sizeof *batch->leaf_of_row);
	OP_EACH (row, batch->rows)
		totals[profile->contexts.at[row->context].event] += (double)row->weight;
	OP_EACH (row, batch->rows) {
		struct leaf leaf = { row->offset, row->image, 0 };
		uint32_t number =
			OP_INTERN(index, batch->leaves, &leaf, offsetof(struct leaf, share));
		double share = (double)row->weight /
			       OP_MAX(totals[profile->contexts.at[row->context].event], 1);

		batch->leaf_of_row[row - batch->rows.at] = number;
		batch->leaves.at[number].share += share;
		batch->of_node[row->caller] += share;
	}
	for (size_t node = batch->node_count; node; node--)
		batch->of_node[profile->nodes.at[node - 1].parent] += batch->of_node[node];
}

/* Returns each node's innermost caller that is kept, which may be itself. The caller frees it. */
static uint32_t *find_kept(const struct batch *batch, const struct op_profile *profile,
			   double least_share)
{
	uint32_t *kept = op_alloc(batch->node_count + 1, sizeof *kept);

	for (uint32_t i = 1; i <= batch->node_count; i++) {
		const struct op_profile_node *node = &profile->nodes.at[i - 1];
		enum op_image_role role = profile->images.at[node->image].role;

		kept[i] = role == OP_CUT_MARKER || (role != OP_FOLD_MARKER &&
						    batch->of_node[i] >= least_share)
				  ? i
				  : kept[node->parent];
	}
	return kept;
}

static uint32_t folded_context(struct op_thinning *thinning, uint32_t number)
{
	struct op_profile *profile = thinning->sums->profile;
	struct op_profile_context context = profile->contexts.at[number];

	if (context.is_folded)
		return number;
	context.is_folded = true;
	return OP_INTERN(*thinning->context_index, profile->contexts, &context, sizeof context);
}

/* Replaces `out` by the folded rows. It stops early, and returns false, at over `most_rows`. */
static bool fold(struct op_thinning *thinning, const struct batch *batch, double least_share,
		 size_t most_rows, struct op_profile_rows *out)
{
	struct op_profile *profile = thinning->sums->profile;
	struct op_numbering *numbering = thinning->sums->numbering;
	OP_AUTO_FREE uint32_t *kept = find_kept(batch, profile, least_share);
	OP_AUTO_FREE struct op_index index = { 0 };

	out->len = 0;
	OP_RESERVE(*out, batch->rows.len);
	for (size_t i = 0; i < batch->rows.len && out->len <= most_rows; i++) {
		const struct op_profile_row *row = &batch->rows.at[i];
		struct op_profile_row key = { row->offset, row->image, row->context,
					      .caller = kept[row->caller] };
		enum op_image_role role = profile->images.at[row->image].role;

		if (role == OP_FOLD_MARKER ||
		    (role != OP_REASON_MARKER &&
		     batch->leaves.at[batch->leaf_of_row[i]].share < least_share)) {
			key.offset = 0;
			key.image = op_number_fold_marker(numbering);
		} else if (key.caller != row->caller) {
			key.caller = op_number_fold(numbering, key.caller);
		}
		if (key.image != row->image || key.caller != row->caller)
			key.context = folded_context(thinning, row->context);
		uint32_t number = OP_INTERN(index, *out, &key, ROW_KEY_SIZE);

		out->at[number].samples += row->samples;
		out->at[number].weight += row->weight;
	}
	return out->len <= most_rows;
}

/* Moves the profile's rows of the intervals before `end` to the batch. */
static void take_rows(struct op_thinning *thinning, uint32_t end, struct batch *batch)
{
	struct op_profile *profile = thinning->sums->profile;
	size_t left = 0;

	OP_EACH (row, profile->rows)
		if (profile->contexts.at[row->context].interval < end)
			OP_PUSH(batch->rows, *row);
		else
			profile->rows.at[left++] = *row;
	profile->rows.len = left;
	op_index_grow(&thinning->sums->index, profile->rows.at, left, sizeof *profile->rows.at,
		      ROW_KEY_SIZE);
}

void op_thin_until(struct op_thinning *thinning, uint32_t end)
{
	if (!thinning->most_rows || end <= thinning->intervals)
		return;
	struct op_coverage *coverage = &thinning->sums->profile->coverage;
	size_t most_rows = thinning->most_rows * (end - thinning->intervals);
	OP_AUTO(batch_deinit) struct batch batch = { 0 };
	OP_AUTO_FREE struct op_profile_rows folded = { 0 };
	const struct op_profile_rows *result = &batch.rows;

	thinning->intervals = end;
	take_rows(thinning, end, &batch);
	if (batch.rows.len > most_rows) {
		double share = OP_FOLD_SHARE;

		weigh(&batch, thinning->sums->profile);
		while (!fold(thinning, &batch, share, share < MOST_SHARE ? most_rows : SIZE_MAX,
			     &folded))
			share *= 2;
		coverage->thinned_below = OP_MAX(coverage->thinned_below, share);
		result = &folded;
	}
	OP_EACH (row, *result)
		OP_PUSH(thinning->done, *row);
}

void op_thinning_finish(struct op_thinning *thinning)
{
	struct op_profile *profile = thinning->sums->profile;

	if (!thinning->most_rows || !profile->intervals.len)
		return;
	op_thin_until(thinning, (uint32_t)profile->intervals.len);
	free(profile->rows.at);
	profile->rows = thinning->done;
	thinning->done = (struct op_profile_rows){ 0 };
}
