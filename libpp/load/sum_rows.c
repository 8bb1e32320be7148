/* Adds selected rows to the profile's, keeping as much of each as the query wants. */
#include "libpp/load/loader.h"

#define ROWS_AT_ONCE 32

static uint32_t number_row(struct op_loader *loader, const struct op_profile_row *key)
{
	return OP_INTERN(loader->row_index, loader->profile->rows, key,
			 offsetof(struct op_profile_row, samples));
}

static void add_to_row(struct op_profile *profile, uint32_t number, const struct op_row *row)
{
	profile->rows.at[number].samples += row->samples;
	profile->rows.at[number].weight += row->weight;
}

static void add_row(struct op_loader *loader, const struct op_profile_row *key,
		    const struct op_row *row)
{
	add_to_row(loader->profile, number_row(loader, key), row);
}

/* A span remembers its row, so most of a long recording is summed with no hashing. */
static void add_rows_by_symbol(struct op_loader *loader, struct op_profile_row key,
			       const struct op_group *group)
{
	struct op_profile *profile = loader->profile;
	uint32_t image = key.image;

	for (const struct op_row *row = group->rows, *end = row + group->row_count; row < end;) {
		struct op_span *span = op_spans_find(&profile->spans, image, row->offset);

		if (!span) /* this would search too, but not inline */
			span = op_profile_span_at(profile, image, row->offset);
		if (span->context != key.context + 1) {
			key.image = profile->symbols.at[span->symbol].found_in;
			key.offset = profile->symbols.at[span->symbol].found_at;
			span->row = number_row(loader, &key);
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

static void add_rows_by_data(struct op_loader *loader, struct op_profile_row key,
			     const struct op_segment *segment, const struct op_group *group)
{
	static const struct op_image_info none = { OP_IMAGE_UNNAMED, "[no address]", "", "", "",
						   .owner_uid = 0 };
	uint32_t nowhere = op_number_info(loader, &none);

	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		const struct op_node *data = op_data_of(&segment->tables, row->caller);

		key.image = data ? op_number_image(loader, segment, data->image) : nowhere;
		key.offset = data ? data->offset : 0;
		key.caller = data ? (uint32_t)segment->tables.nodes.at[row->caller - 1].offset : 0;
		add_row(loader, &key, row);
	}
}

static void add_rows(struct op_loader *loader, struct op_profile_row key,
		     const struct op_segment *segment, const struct op_row *rows, size_t count)
{
	const struct op_query *query = loader->profile->query;
	struct op_profile_row keys[ROWS_AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		keys[i] = key;
		keys[i].offset = query->group.depth == OP_DEPTH_IMAGES ? 0 : rows[i].offset;
		if (query->group.depth != OP_DEPTH_STACKS)
			continue;
		op_settle_place(loader->profile, &keys[i].image, &keys[i].offset);
		keys[i].caller = op_number_node(loader, segment, rows[i].caller);
	}
	for (size_t i = 0; i < count; i++)
		op_index_prefetch(&loader->row_index, &keys[i],
				  offsetof(struct op_profile_row, samples));
	for (size_t i = 0; i < count; i++)
		add_row(loader, &keys[i], &rows[i]);
}

void op_sum_rows(struct op_loader *loader, struct op_profile_row key,
		 const struct op_segment *segment, const struct op_group *group)
{
	const struct op_query *query = loader->profile->query;

	if (query->group.is_by_data) {
		add_rows_by_data(loader, key, segment, group);
		return;
	}
	/* With every place, the rows of a long timeline would not fit in memory. */
	if (op_query_is_brief_timeline(query) ||
	    (query->group.ignores_places && query->group.depth == OP_DEPTH_SYMBOLS)) {
		add_rows_by_symbol(loader, key, group);
		return;
	}
	for (size_t i = 0; i < group->row_count; i += ROWS_AT_ONCE)
		add_rows(loader, key, segment, group->rows + i,
			 OP_MIN(group->row_count - i, ROWS_AT_ONCE));
}
