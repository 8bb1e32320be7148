#include "libdb/retention/merger.h"

#include "libdb/format/metric_blocks.h"
#include "libdb/retention/pooling.h"
#include "libdb/segment/builder.h"
#include "libdb/segment/outline.h"
#include "libutil/trie_index.h"

#include <errno.h>

/*
 * These limits bound a merge's memory. At MOST_ROWS, the rows so far are encoded; later rows are
 * not summed with them, which only costs disk space. At the other two, no further segment is added.
 */
#define MOST_ROWS 300000
#define MOST_NODES 500000
#define MOST_NAMED_ENTRIES 100000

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

struct op_merger {
	uint32_t grain;	    /* The enum op_grain of the result. */
	uint64_t window_ns; /* The length that its windows are merged to. */
	struct op_list damage;
	bool is_rollup;
	uint64_t block_types; /* Those of all the segments that were read. */
	struct op_strings strings;
	const struct op_segment *in; /* The segment that is being read. */
	const char *unmergeable;     /* What merging would drop from `in`, or NULL. */
	struct op_segment out;
	struct op_builder *builder;
	OP_VEC(struct image_key) image_keys;
	OP_VEC(struct summed_row) rows;
	struct op_index image_index, text_index, context_index, function_index, row_index;
	struct op_index process_index;
	struct op_trie_index node_index;
	bool *is_pooled; /* For each process of `in`. It is NULL unless the result is folded. */

	/* The metrics of the window at this position in `out`, and the blocks of those before. */
	struct op_metrics metrics;
	size_t metrics_window;
	struct op_metric_encoder encoder;
	struct op_codec codec;
	struct op_buffer metric_blocks;

	/*
	 * `images` and `nodes` map the numbers of `in` to those of `out`, with 0 for one that is
	 * not mapped yet; an image's number is stored plus one. `path` is number_node's stack.
	 */
	OP_VEC(uint32_t) images, nodes, path;
};

struct op_merger *op_merger_new(enum op_grain grain, uint64_t window_ns, bool is_rollup)
{
	struct op_merger *merger = OP_NEW(struct op_merger);

	*merger = (struct op_merger){ .grain = grain,
				      .window_ns = window_ns,
				      .is_rollup = is_rollup };
	merger->builder = op_builder_new(&merger->out);
	return merger;
}

void op_merger_free_at(struct op_merger **pointer)
{
	struct op_merger *merger = *pointer;
	void *const blocks[] = {
		merger->out.windows.at,	     merger->image_keys.at,    merger->rows.at,
		merger->image_index.slots,   merger->text_index.slots, merger->function_index.slots,
		merger->context_index.slots, merger->node_index.slots, merger->row_index.slots,
		merger->images.at,	     merger->nodes.at,	       merger->path.at,
		merger->process_index.slots, merger->is_pooled,	       merger->metric_blocks.at,
		merger->out.metric_blocks.at
	};

	for (size_t i = 0; i < OP_LEN(blocks); i++)
		free(blocks[i]);
	op_metrics_deinit(&merger->metrics);
	op_metric_encoder_deinit(&merger->encoder);
	op_codec_deinit(&merger->codec);
	op_builder_free(merger->builder);
	op_list_deinit(&merger->damage);
	op_tables_deinit(&merger->out.tables);
	op_strings_deinit(&merger->strings);
	free(merger);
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
	       op_slot_of(window->start_wall_ns, slot_ns) ==
		       op_slot_of(next->start_wall_ns, slot_ns);
}

static void add_window(struct op_merger *merger, const struct op_window *next)
{
	struct op_window *last = merger->out.windows.len
					 ? &merger->out.windows.at[merger->out.windows.len - 1]
					 : NULL;

	if (!last || !can_extend(last, next, merger->window_ns)) {
		OP_PUSH(merger->out.windows, *next);
		return;
	}
	last->last_sequence = next->last_sequence;
	last->length_ns += next->length_ns;
	last->lost_side_band += next->lost_side_band;
	last->economies |= next->economies;
	last->economy_ns += next->economy_ns;
	op_speed_add(&last->speed, next->speed);
	last->mark = next->mark;
	for (size_t i = 0; i < merger->out.header.event_count; i++)
		op_counts_add(&last->counts[i], &next->counts[i]);
}

/* Returns the position of the output's window that holds the input's window with this number. */
static size_t window_for(const struct op_merger *merger, uint64_t sequence)
{
	size_t upto = OP_COUNT_UP_TO(merger->out.windows, sequence);

	return upto - !!upto;
}

/* Returns the number by which rows and metrics refer to a window of the output. */
static uint32_t window_number(const struct op_merger *merger, size_t position)
{
	return (uint32_t)(merger->out.windows.at[position].first_sequence -
			  merger->out.header.first_sequence);
}

static uint32_t number_process(struct op_merger *merger, uint32_t local)
{
	struct op_process_info process = *op_process_at(&merger->in->tables, local);

	if (merger->is_pooled && local < merger->in->tables.processes.len &&
	    merger->is_pooled[local])
		process = op_pool_of(process);
	return OP_INTERN(merger->process_index, merger->out.tables.processes, &process,
			 sizeof process);
}

static void flush_metrics(struct op_merger *merger)
{
	op_metrics_end_merging(&merger->metrics);
	if (merger->metrics.measured_ns)
		op_put_metrics_block(&merger->encoder, &merger->codec, &merger->metric_blocks,
				     window_number(merger, merger->metrics_window),
				     &merger->metrics);
	op_metrics_clear(&merger->metrics);
}

static void add_metrics(struct op_merger *merger)
{
	OP_AUTO_METRIC_WALK struct op_metric_walk walk = { merger->in, OP_ALL_SUBJECTS,
							   .strings = &merger->strings };
	OP_AUTO(op_metrics_deinit) struct op_metrics renumbered = { 0 };

	while (op_metric_walk_next(&walk)) {
		size_t window =
			window_for(merger, merger->in->windows.at[walk.window].first_sequence);

		if (window != merger->metrics_window)
			flush_metrics(merger);
		merger->metrics_window = window;
		op_metrics_clear(&renumbered);
		renumbered.measured_ns = walk.metrics.measured_ns;
		OP_EACH (subject, walk.metrics.subjects) {
			struct op_subject_key key = subject->key;

			if (key.kind == OP_OF_PROCESS)
				key.number = number_process(merger, key.number);
			op_metrics_join(&renumbered, key, &walk.metrics, subject);
		}
		op_metrics_merge(&merger->metrics, &renumbered);
	}
	if (walk.has_unknown || walk.is_damaged)
		merger->unmergeable = "metrics that this release cannot read";
}

static bool begin_segment(void *context, const struct op_segment *segment)
{
	struct op_merger *merger = context;

	merger->in = segment;
	merger->block_types |= segment->block_types;
	merger->unmergeable = op_segment_would_drop(segment, OP_FOR_MERGING);
	if (!merger->out.windows.len) {
		merger->out.header = segment->header;
		merger->out.header.grain = merger->grain;
		merger->out.header.predates_limits = false;
		merger->out.is_summary = merger->is_rollup;
	}
	if (merger->unmergeable || segment->header.event_count != merger->out.header.event_count)
		return false;
	OP_EACH (window, segment->windows)
		add_window(merger, window);
	merger->images.len = merger->nodes.len = 0;
	free(merger->is_pooled);
	merger->is_pooled = op_segment_is_folded(&merger->out) ? op_choose_pooled(segment) : NULL;
	add_metrics(merger);
	return merger->out.windows.len;
}

static uint32_t add_image(struct op_merger *merger, const struct op_image_info *image)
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
	uint32_t number = OP_INTERN(merger->image_index, merger->image_keys, &key, sizeof key);

	if (number == merger->out.tables.images.len)
		OP_PUSH(merger->out.tables.images, *image);
	return number;
}

/*
 * Each number_* function turns a number of the input segment into one of the output, and adds the
 * entry to the output's tables if it is new.
 */
static uint32_t number_image(struct op_merger *merger, uint32_t local)
{
	if (!merger->images.at[local])
		merger->images.at[local] =
			add_image(merger, &merger->in->tables.images.at[local]) + 1;
	return merger->images.at[local] - 1;
}

static struct op_code_id number_code(struct op_merger *merger, struct op_code_id local)
{
	const struct op_tables *tables = &merger->in->tables;

	if (!op_code_id_fits(tables, local))
		return (struct op_code_id){ .type = OP_FRAME_LOST };
	if (op_image_of(tables, local))
		local.number = number_image(merger, local.number);
	else if (local.type == OP_FRAME_SCRIPT)
		local.number = OP_INTERN(merger->function_index, merger->out.tables.functions,
					 &tables->functions.at[local.number],
					 sizeof(struct op_function_info));
	return local;
}

static uint32_t add_node(struct op_merger *merger, struct op_node node)
{
	return OP_INTERN_CHILD(merger->node_index, merger->out.tables.nodes, &node, sizeof node,
			       node.parent) +
	       1;
}

static uint32_t number_node(struct op_merger *merger, uint32_t local)
{
	const struct op_node *nodes = merger->in->tables.nodes.at;

	for (; local && !merger->nodes.at[local]; local = nodes[local - 1].parent)
		OP_PUSH(merger->path, local);
	uint32_t number = merger->nodes.at[local];

	while (merger->path.len) {
		local = merger->path.at[--merger->path.len];
		number = merger->nodes.at[local] = add_node(
			merger,
			(struct op_node){ nodes[local - 1].offset,
					  number_code(merger, nodes[local - 1].code), number });
	}
	return number;
}

static uint32_t number_label(void *state, enum op_label_table table, uint32_t local)
{
	struct op_merger *merger = state;

	if (table == OP_TABLE_PROCESSES)
		return number_process(merger, local);
	return table == OP_TABLE_IMAGES
		       ? number_image(merger, local)
		       : OP_INTERN(merger->text_index, merger->out.tables.texts,
				   &merger->in->tables.texts.at[local], sizeof(const char *));
}

static uint32_t number_context(struct op_merger *merger, struct op_context context)
{
	op_context_renumber(&context, number_label, merger);
	return OP_INTERN(merger->context_index, merger->out.tables.contexts, &context,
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
static void flush_rows(struct op_merger *merger)
{
	OP_AUTO_FREE OP_VEC(struct op_row) rows = { 0 };

	OP_SORT(merger->rows, in_stored_order);
	OP_EACH (row, merger->rows) {
		OP_PUSH(rows, { row->offset, row->caller, 0, row->samples, row->weight });
		if (row + 1 < merger->rows.at + merger->rows.len &&
		    !memcmp(row, row + 1, offsetof(struct summed_row, caller)))
			continue;
		op_builder_add(merger->builder, &(struct op_group){ row->window, row->context,
								    row->code, rows.len, rows.at });
		rows.len = 0;
	}
	merger->rows.len = 0;
	op_index_clear(&merger->row_index);
}

static void add_group(void *state, const struct op_segment *segment, const struct op_group *group)
{
	struct op_merger *merger = state;
	size_t window = window_for(merger, segment->header.first_sequence + group->window);

	OP_EXTEND(merger->images, segment->tables.images.len);
	OP_EXTEND(merger->nodes, segment->tables.nodes.len + 1);
	struct summed_row key = { .window = window_number(merger, window),
				  .context = number_context(
					  merger, segment->tables.contexts.at[group->context]),
				  .code = number_code(merger, group->code) };

	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		key.offset = row->offset;
		key.caller = number_node(merger, row->caller);
		uint32_t number = OP_INTERN(merger->row_index, merger->rows, &key,
					    offsetof(struct summed_row, samples));

		merger->rows.at[number].samples += row->samples;
		merger->rows.at[number].weight += row->weight;
		if (merger->rows.len == MOST_ROWS)
			flush_rows(merger);
	}
}

struct op_reading op_merger_reading(struct op_merger *merger)
{
	return (struct op_reading){ .segment = begin_segment,
				    .group = add_group,
				    .context = merger,
				    .with_stacks = true,
				    .strings = &merger->strings,
				    .damage = &merger->damage,
				    .copies = true };
}

bool op_merger_is_full(const struct op_merger *merger)
{
	const struct op_tables *tables = &merger->out.tables;

	return tables->nodes.len >= MOST_NODES ||
	       tables->images.len + tables->contexts.len + tables->processes.len >=
		       MOST_NAMED_ENTRIES;
}

struct op_segment_name op_merger_name(const struct op_merger *merger)
{
	return op_segment_name_of(&merger->out);
}

struct op_error *op_merger_check(const struct op_merger *merger, uint64_t first,
				 const struct op_segment_name *latest)
{
	struct op_segment_name made = op_merger_name(merger);

	if (merger->unmergeable)
		return op_fail_as(EBADMSG, "the segment %s holds %s", latest->text,
				  merger->unmergeable);
	if (merger->damage.len || !merger->out.windows.len || made.first != first ||
	    made.last != latest->last)
		return op_fail_as(EBADMSG, "the segment %s is damaged", latest->text);
	return NULL;
}

/*
 * Guards against a type of block that the table says can be merged, but that no code here writes.
 */
static struct op_error *check_nothing_dropped(const struct op_merger *merger,
					      const struct op_buffer *blocks)
{
	struct op_block_walk walk = { .in = op_buffer_cursor(blocks) };
	uint64_t missing =
		merger->block_types & ~(1ULL << OP_BLOCK_ROWS); /* The builder has those. */

	for (struct op_block block; op_block_next(&walk, &block);)
		missing &= ~(1ULL << block.type);
	for (unsigned type = 0; type < OP_BLOCK_TYPES; type++) {
		const struct op_block_rules *rules = op_block_rules(type);

		if (missing >> type & 1 &&
		    (rules->merging == OP_SUM || rules->merging == OP_KEEP_FIRST))
			return op_fail("merging would drop %s", rules->contents);
	}
	return NULL;
}

/* Encodes the rows and the metrics that are still being summed. */
static void finish(struct op_merger *merger)
{
	flush_rows(merger);
	flush_metrics(merger);
	OP_PUSH(merger->out.metric_blocks, op_buffer_cursor(&merger->metric_blocks));
}

struct op_error *op_merger_write_segment(struct op_merger *merger, int set_dir)
{
	OP_AUTO_FREE struct op_buffer blocks = { 0 };

	finish(merger);
	op_put_segment_blocks(&blocks, &merger->out);
	OP_TRY(check_nothing_dropped(merger, &blocks));
	return op_builder_write(merger->builder, set_dir, OP_MERGING, &blocks);
}

struct op_buffer op_merger_encode_rollup(struct op_merger *merger)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	struct op_buffer blocks = { 0 };

	finish(merger);
	op_builder_put_rows(merger->builder, &blocks);
	op_put_segment_blocks(&blocks, &merger->out);
	op_block_put(&codec, &blocks, OP_BLOCK_FILES, &(struct op_buffer){ 0 }, 1);
	return blocks;
}
