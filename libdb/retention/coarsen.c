#include "libdb/retention/coarsen.h"

#include "libdb/segment/builder.h"
#include "libdb/segment/reader.h"
#include "libutil/forks.h"

#include <errno.h>

/*
 * These limits bound a merge's memory. At MOST_ROWS, the rows so far are encoded; later rows are
 * not summed with them, which only costs disk space. At the other two, no further segment is added.
 */
#define MOST_ROWS 300000
#define MOST_NODES 500000
#define MOST_NAMED_ENTRIES 20000

struct summed_row {
	uint32_t window, context;
	struct op_code_id code;
	uint32_t caller; /* The members up to and including `offset` are the key. */
	uint64_t offset;
	uint64_t samples, weight;
};

/* Images that agree in all of these become one entry. */
struct image_key {
	const char *path, *kept, *problem, *debug_path; /* These are interned. */
	uint64_t base_ns, modified_wall_ns, build_hash;
	uint32_t kind, owner_uid;
};

struct merge {
	uint32_t grain; /* The enum op_grain of the result. */
	struct op_strings strings;
	const struct op_segment *in; /* The segment that is being read. */
	const char *unmergeable;     /* What merging would drop from `in`, or NULL. */
	struct op_segment out;
	struct op_builder *builder;
	OP_VEC(struct image_key) image_keys;
	OP_VEC(struct summed_row) rows;
	struct op_index image_index, text_index, context_index, function_index, row_index;
	struct op_forks node_forks;

	/*
	 * `images` and `nodes` map the numbers of `in` to those of `out`, with 0 for one that is
	 * not mapped yet; an image's number is stored plus one. `path` is number_node's stack.
	 */
	OP_VEC(uint32_t) images, nodes, path;
};

static void merge_deinit(struct merge *merge)
{
	void *const blocks[] = {
		merge->out.windows.at,	    merge->image_keys.at,    merge->rows.at,
		merge->image_index.slots,   merge->text_index.slots, merge->function_index.slots,
		merge->context_index.slots, merge->node_forks.slots, merge->row_index.slots,
		merge->images.at,	    merge->nodes.at,	     merge->path.at
	};

	for (size_t i = 0; i < OP_LEN(blocks); i++)
		free(blocks[i]);
	op_builder_free(merge->builder);
	op_tables_deinit(&merge->out.tables);
	op_strings_deinit(&merge->strings);
}

/*
 * Whether `next` can be merged into `window`. A merged window hides no bookmark, gap or step of the
 * clock, and does not cross a multiple of `slot_ns` on the wall clock.
 */
static bool can_extend(const struct op_window *window, const struct op_window *next,
		       uint64_t slot_ns)
{
	return !window->mark &&
	       op_distance(window->start_wall_ns + window->length_ns, next->start_wall_ns) <
		       OP_SEAMLESS_NS &&
	       (window->start_wall_ns + OP_SEAMLESS_NS) / slot_ns ==
		       (next->start_wall_ns + OP_SEAMLESS_NS) / slot_ns;
}

static void add_window(struct merge *merge, const struct op_window *next)
{
	struct op_window *last =
		merge->out.windows.len ? &merge->out.windows.at[merge->out.windows.len - 1] : NULL;

	if (!last || !can_extend(last, next, op_grain_window_ns(merge->grain))) {
		OP_PUSH(merge->out.windows, *next);
		return;
	}
	last->last_sequence = next->last_sequence;
	last->length_ns += next->length_ns;
	last->lost_side_band += next->lost_side_band;
	last->economies |= next->economies;
	last->economy_ns += next->economy_ns;
	last->mark = next->mark;
	for (size_t i = 0; i < merge->out.header.event_count; i++)
		op_counts_add(&last->counts[i], &next->counts[i]);
}

static bool begin_segment(void *context, const struct op_segment *segment)
{
	struct merge *merge = context;

	merge->in = segment;
	merge->unmergeable = op_segment_would_drop(segment, OP_FOR_MERGING);
	if (!merge->out.windows.len) {
		merge->out.header = segment->header;
		merge->out.header.grain = merge->grain;
		merge->out.header.predates_limits = false;
	}
	if (merge->unmergeable || segment->header.event_count != merge->out.header.event_count)
		return false;
	OP_EACH (window, segment->windows)
		add_window(merge, window);
	merge->images.len = merge->nodes.len = 0;
	OP_EXTEND(merge->images, segment->tables.images.len);
	OP_EXTEND(merge->nodes, segment->tables.nodes.len + 1);
	return merge->out.windows.len;
}

static uint32_t add_image(struct merge *merge, const struct op_image_info *image)
{
	struct image_key key = { image->path,
				 image->kept,
				 image->problem,
				 image->debug_path,
				 image->base_ns,
				 image->modified_wall_ns,
				 op_mix(op_hash_bytes(image->build_id.bytes, image->build_id.size),
					op_hash_bytes(image->identity, sizeof image->identity)),
				 image->kind,
				 image->owner_uid };
	uint32_t number = OP_INTERN(merge->image_index, merge->image_keys, &key, sizeof key);

	if (number == merge->out.tables.images.len)
		OP_PUSH(merge->out.tables.images, *image);
	return number;
}

/*
 * Each number_* function turns a number of the input segment into one of the output, and adds the
 * entry to the output's tables if it is new.
 */
static uint32_t number_image(struct merge *merge, uint32_t local)
{
	if (!merge->images.at[local])
		merge->images.at[local] = add_image(merge, &merge->in->tables.images.at[local]) + 1;
	return merge->images.at[local] - 1;
}

static struct op_code_id number_code(struct merge *merge, struct op_code_id local)
{
	const struct op_tables *tables = &merge->in->tables;

	if (!op_code_id_fits(tables, local))
		return (struct op_code_id){ .type = OP_FRAME_LOST };
	if (local.type == OP_FRAME_NATIVE)
		local.number = number_image(merge, local.number);
	else if (local.type == OP_FRAME_SCRIPT)
		local.number = OP_INTERN(merge->function_index, merge->out.tables.functions,
					 &tables->functions.at[local.number],
					 sizeof(struct op_function_info));
	return local;
}

static uint32_t add_node(struct merge *merge, struct op_node node)
{
	return OP_INTERN_CHILD(merge->node_forks, merge->out.tables.nodes, &node, sizeof node,
			       node.parent) +
	       1;
}

static uint32_t number_node(struct merge *merge, uint32_t local)
{
	const struct op_node *nodes = merge->in->tables.nodes.at;

	for (; local && !merge->nodes.at[local]; local = nodes[local - 1].parent)
		OP_PUSH(merge->path, local);
	uint32_t number = merge->nodes.at[local];

	while (merge->path.len) {
		local = merge->path.at[--merge->path.len];
		number = merge->nodes.at[local] =
			add_node(merge, (struct op_node){ nodes[local - 1].offset,
							  number_code(merge, nodes[local - 1].code),
							  number });
	}
	return number;
}

static uint32_t number_label(void *state, enum op_label_table table, uint32_t local)
{
	struct merge *merge = state;

	return table == OP_TABLE_IMAGES
		       ? number_image(merge, local)
		       : OP_INTERN(merge->text_index, merge->out.tables.texts,
				   &merge->in->tables.texts.at[local], sizeof(const char *));
}

static uint32_t number_context(struct merge *merge, struct op_context context)
{
	op_context_renumber(&context, number_label, merge);
	return OP_INTERN(merge->context_index, merge->out.tables.contexts, &context,
			 sizeof context);
}

static int in_stored_order(const void *untyped_a, const void *untyped_b)
{
	const struct summed_row *a = untyped_a, *b = untyped_b;

	return a->window != b->window	  ? OP_COMPARE(a->window, b->window)
	       : a->context != b->context ? OP_COMPARE(a->context, b->context)
	       : op_code_id_bits(a->code) != op_code_id_bits(b->code)
		       ? OP_COMPARE(op_code_id_bits(a->code), op_code_id_bits(b->code))
	       : a->offset != b->offset ? OP_COMPARE(a->offset, b->offset)
					: OP_COMPARE(a->caller, b->caller);
}

/* Sorts the summed rows into groups, gives those to the builder, and forgets them. */
static void flush_rows(struct merge *merge)
{
	OP_AUTO_FREE OP_VEC(struct op_row) rows = { 0 };

	OP_SORT(merge->rows, in_stored_order);
	OP_EACH (row, merge->rows) {
		OP_PUSH(rows, { row->offset, row->caller, 0, row->samples, row->weight });
		if (row + 1 < merge->rows.at + merge->rows.len &&
		    !memcmp(row, row + 1, offsetof(struct summed_row, caller)))
			continue;
		op_builder_add(merge->builder, &(struct op_group){ row->window, row->context,
								   row->code, rows.len, rows.at });
		rows.len = 0;
	}
	merge->rows.len = 0;
	op_index_clear(&merge->row_index);
}

/* A branch keeps its nodes, because they are its source and not its callers. */
static bool drops_callers(const struct merge *merge, const struct op_context *context)
{
	const struct op_header *header = &merge->in->header;

	return merge->grain >= OP_GRAIN_LEAVES && header->stack_depth &&
	       header->events[context->event].kind != OP_EVENT_BRANCH;
}

static void add_group(void *state, const struct op_segment *segment, const struct op_group *group)
{
	struct merge *merge = state;
	struct op_context context = segment->tables.contexts.at[group->context];
	bool keeps_one_frame = drops_callers(merge, &context);
	size_t upto =
		OP_COUNT_UP_TO(merge->out.windows, segment->header.first_sequence + group->window);

	context.cut = keeps_one_frame ? OP_CUT_AGED : context.cut;
	struct summed_row key = {
		.window = (uint32_t)(merge->out.windows.at[OP_MAX(upto, 1) - 1].first_sequence -
				     merge->out.header.first_sequence),
		.context = number_context(merge, context)
	};

	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		struct op_node leaf = { row->offset, group->code, row->caller };

		/* A wait's leaf is in the scheduler, so keep the frame that waited instead. */
		if (keeps_one_frame && context.wait)
			leaf = op_waiting_frame(&segment->tables, leaf);
		key.code = number_code(merge, leaf.code);
		key.offset = leaf.offset;
		key.caller = keeps_one_frame ? 0 : number_node(merge, leaf.parent);
		uint32_t number = OP_INTERN(merge->row_index, merge->rows, &key,
					    offsetof(struct summed_row, samples));

		merge->rows.at[number].samples += row->samples;
		merge->rows.at[number].weight += row->weight;
		if (merge->rows.len == MOST_ROWS)
			flush_rows(merge);
	}
}

static struct op_error *write_out(struct merge *merge, int set_dir)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer tables = { 0 };
	const struct op_segment *out = &merge->out;

	flush_rows(merge);
	op_put_header_blocks(&codec, &tables, &out->header);
	op_put_table_blocks(&codec, &tables, &out->tables, &(struct op_table_sizes){ 0 });
	OP_EACH (window, out->windows)
		op_put_window_block(&codec, &tables, window, out->header.event_count);
	return op_builder_write(merge->builder, set_dir, OP_MERGING, &tables);
}

struct op_error *op_coarsen(int set_dir, const struct op_segment_names *names, size_t *used,
			    struct op_segment_name *made)
{
	OP_AUTO(merge_deinit) struct merge merge = { .grain = (uint32_t)names->at->grain + 1 };
	OP_AUTO_LIST struct op_list damage = { 0 };
	const struct op_tables *tables = &merge.out.tables;
	const struct op_reading reading = { .segment = begin_segment,
					    .group = add_group,
					    .context = &merge,
					    .with_stacks = true,
					    .strings = &merge.strings,
					    .damage = &damage };

	merge.builder = op_builder_new(&merge.out);
	for (*used = 0; *used < names->len && tables->nodes.len < MOST_NODES &&
			tables->images.len + tables->contexts.len < MOST_NAMED_ENTRIES;
	     ++*used) {
		OP_TRY(op_segment_read(set_dir, "", &names->at[*used], &reading));
		*made = op_segment_name_of(&merge.out);
		if (merge.unmergeable)
			return op_fail_as(EBADMSG, "the segment %s holds %s", names->at[*used].text,
					  merge.unmergeable);
		if (damage.len || !merge.out.windows.len || made->first != names->at->first ||
		    made->last != names->at[*used].last)
			return op_fail_as(EBADMSG, "the segment %s is damaged",
					  names->at[*used].text);
	}
	return write_out(&merge, set_dir);
}
