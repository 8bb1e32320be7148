#include "libpp/load/sum_rows.h"

/* Rows are added in batches of this size, so that their hash slots can be prefetched. */
#define ROWS_AT_ONCE 32

static uint32_t number_row(struct op_row_sums *sums, const struct op_profile_row *key)
{
	return OP_INTERN(sums->index, sums->profile->rows, key,
			 offsetof(struct op_profile_row, samples));
}

static void add_to_row(struct op_profile *profile, uint32_t number, const struct op_row *row)
{
	profile->rows.at[number].samples += row->samples;
	profile->rows.at[number].weight += row->weight;
}

static void add_row(struct op_row_sums *sums, const struct op_profile_row *key,
		    const struct op_row *row)
{
	add_to_row(sums->profile, number_row(sums, key), row);
}

/*
 * Sums the rows by function. Each cached span remembers the row that it was last added to, so most
 * of a long recording is summed with no hashing.
 */
static void add_rows_by_symbol(struct op_row_sums *sums, struct op_profile_row key,
			       const struct op_group *group)
{
	struct op_profile *profile = sums->profile;
	uint32_t image = key.image;

	for (const struct op_row *row = group->rows, *end = row + group->row_count; row < end;) {
		/* `op_profile_span_at` searches the cache too, but this search is inlined. */
		struct op_span *span = op_spans_find(&profile->spans, image, row->offset);

		if (!span)
			span = op_profile_span_at(profile, image, row->offset);
		if (span->context != key.context + 1) {
			key.image = profile->symbols.at[span->symbol].found_in;
			key.offset = profile->symbols.at[span->symbol].found_at;
			span->row = number_row(sums, &key);
			span->context = key.context + 1;
		}
		uint64_t start = row->offset, size = op_span_rest(span, start);
		struct op_row sum = *row;

		while (++row < end && row->offset - start < size) {
			sum.samples += row->samples;
			sum.weight += row->weight;
		}
		add_to_row(profile, span->row, &sum);
	}
}

/* Sums the rows under the place of the data that they touched, and not that of their code. */
static void add_rows_by_data(struct op_row_sums *sums, struct op_profile_row key,
			     const struct op_context *labels, const struct op_group *group)
{
	static const struct op_image_info none = { OP_IMAGE_UNNAMED, "[no address]", "", "", "",
						   .owner_uid = 0 };

	key.image = labels->data_image ? op_number_code(sums->numbering,
							op_native_code_id(labels->data_image - 1))
				       : op_number_image(sums->numbering, &none);
	key.offset = labels->data_offset;
	for (size_t i = 0; i < group->row_count; i++)
		add_row(sums, &key, &group->rows[i]);
}

/*
 * Completes `key` with the row's place and caller. A wait's stack is shown with a marker as its
 * leaf, so the stored leaf becomes a caller.
 */
static void number_stack(struct op_row_sums *sums, struct op_profile_row *key,
			 const struct op_context *labels, struct op_code_id code,
			 const struct op_row *row)
{
	key->offset = labels->reason ? labels->reason - 1U : row->offset;
	op_canonicalize_place(sums->profile, &key->image, &key->offset);
	key->caller = sums->stored_leaf.code.type == OP_FRAME_SCRIPT
			      ? op_number_below(sums->numbering, row->caller, sums->stored_leaf,
						labels->cut)
			      : op_number_node(sums->numbering, row->caller, labels->cut);
	if (labels->fold == OP_FOLD_CALLERS || (labels->fold && labels->reason))
		key->caller = op_number_fold(sums->numbering, key->caller);
	if (labels->reason && code.type != OP_FRAME_NONE)
		key->caller = op_number_frame(sums->numbering, code, row->offset, key->caller);
}

static void add_rows(struct op_row_sums *sums, struct op_profile_row key,
		     const struct op_context *labels, struct op_code_id code,
		     const struct op_row *rows, size_t count)
{
	enum op_depth depth = sums->profile->query->group.depth;
	struct op_profile_row keys[ROWS_AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		keys[i] = key;
		if (depth == OP_DEPTH_STACKS)
			number_stack(sums, &keys[i], labels, code, &rows[i]);
		else if (depth == OP_DEPTH_SYMBOLS)
			keys[i].offset = rows[i].offset;
	}
	for (size_t i = 0; i < count; i++)
		op_index_prefetch(&sums->index, &keys[i], offsetof(struct op_profile_row, samples));
	for (size_t i = 0; i < count; i++)
		add_row(sums, &keys[i], &rows[i]);
}

void op_sum_rows(struct op_row_sums *sums, struct op_profile_row key,
		 const struct op_context *labels, const struct op_group *group)
{
	const struct op_query *query = sums->profile->query;

	if (query->group.is_by_data) {
		add_rows_by_data(sums, key, labels, group);
		return;
	}
	/* If every place were kept, the rows of a long timeline would not fit in memory. */
	if (op_query_is_brief_timeline(query) ||
	    (query->group.ignores_places && query->group.depth == OP_DEPTH_SYMBOLS)) {
		add_rows_by_symbol(sums, key, group);
		return;
	}
	for (size_t i = 0; i < group->row_count; i += ROWS_AT_ONCE)
		add_rows(sums, key, labels, group->code, group->rows + i,
			 OP_MIN(group->row_count - i, ROWS_AT_ONCE));
}
