#include "libdb/retention/coarsen.h"

#include "libdb/segment/builder.h"
#include "libdb/segment/fold.h"
#include "libdb/segment/reader.h"
#include "libutil/file.h"
#include "libutil/trie_index.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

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
	uint32_t grain;		  /* The enum op_grain of the result. */
	uint64_t window_ns;	  /* The length that its windows are merged to. */
	struct op_folder *folder; /* NULL unless it is folded. */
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
	struct op_trie_index node_index;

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
		merge->context_index.slots, merge->node_index.slots, merge->row_index.slots,
		merge->images.at,	    merge->nodes.at,	     merge->path.at
	};

	for (size_t i = 0; i < OP_LEN(blocks); i++)
		free(blocks[i]);
	op_builder_free(merge->builder);
	op_folder_free(merge->folder);
	op_list_deinit(&merge->damage);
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

	if (!last || !can_extend(last, next, merge->window_ns)) {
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
	merge->block_types |= segment->block_types;
	merge->unmergeable = op_segment_would_drop(segment, OP_FOR_MERGING);
	if (!merge->out.windows.len) {
		merge->out.header = segment->header;
		merge->out.header.grain = merge->grain;
		merge->out.header.predates_limits = false;
		merge->out.is_summary = merge->is_rollup;
	}
	if (merge->unmergeable || segment->header.event_count != merge->out.header.event_count)
		return false;
	OP_EACH (window, segment->windows)
		add_window(merge, window);
	merge->images.len = merge->nodes.len = 0;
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
	if (op_image_of(tables, local))
		local.number = number_image(merge, local.number);
	else if (local.type == OP_FRAME_SCRIPT)
		local.number = OP_INTERN(merge->function_index, merge->out.tables.functions,
					 &tables->functions.at[local.number],
					 sizeof(struct op_function_info));
	return local;
}

static uint32_t add_node(struct merge *merge, struct op_node node)
{
	return OP_INTERN_CHILD(merge->node_index, merge->out.tables.nodes, &node, sizeof node,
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

static void add_group(void *state, const struct op_segment *segment, const struct op_group *group)
{
	struct merge *merge = state;
	size_t upto =
		OP_COUNT_UP_TO(merge->out.windows, segment->header.first_sequence + group->window);

	OP_EXTEND(merge->images, segment->tables.images.len);
	OP_EXTEND(merge->nodes, segment->tables.nodes.len + 1);
	struct summed_row key = {
		.window = (uint32_t)(merge->out.windows.at[OP_MAX(upto, 1) - 1].first_sequence -
				     merge->out.header.first_sequence),
		.context = number_context(merge, segment->tables.contexts.at[group->context]),
		.code = number_code(merge, group->code)
	};

	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		key.offset = row->offset;
		key.caller = number_node(merge, row->caller);
		uint32_t number = OP_INTERN(merge->row_index, merge->rows, &key,
					    offsetof(struct summed_row, samples));

		merge->rows.at[number].samples += row->samples;
		merge->rows.at[number].weight += row->weight;
		if (merge->rows.len == MOST_ROWS)
			flush_rows(merge);
	}
}

static unsigned any_rollup(void *unused, const struct op_outline *outline)
{
	(void)unused;
	return outline->rollups;
}

/* A roll-up has its segment's common paths, and is quicker to survey. */
static struct op_error *survey(struct merge *merge, int set_dir, const struct op_outline *outline)
{
	OP_AUTO_LIST struct op_list damage = { 0 };
	const struct op_reading reading = { .with_stacks = true,
					    .strings = &merge->strings,
					    .damage = &damage,
					    .rollups = any_rollup };
	const struct op_reading surveying = op_folder_survey(merge->folder, &reading);

	return op_segment_read_outlined(set_dir, "", outline, &surveying);
}

/* A roll-up is made from a finer one where there is one. Stored history never is. */
static struct op_error *add_segment(struct merge *merge, int set_dir,
				    const struct op_outline *outline, uint64_t first)
{
	const struct op_reading merging = { .segment = begin_segment,
					    .group = add_group,
					    .context = merge,
					    .with_stacks = true,
					    .strings = &merge->strings,
					    .damage = &merge->damage,
					    .copies = true,
					    .rollups = merge->is_rollup ? any_rollup : NULL };
	const struct op_reading reading =
		merge->folder ? op_folder_filter(merge->folder, &merging) : merging;

	OP_TRY(op_segment_read_outlined(set_dir, "", outline, &reading));
	struct op_segment_name made = op_segment_name_of(&merge->out);

	if (merge->unmergeable)
		return op_fail_as(EBADMSG, "the segment %s holds %s", outline->name.text,
				  merge->unmergeable);
	if (merge->damage.len || !merge->out.windows.len || made.first != first ||
	    made.last != outline->name.last)
		return op_fail_as(EBADMSG, "the segment %s is damaged", outline->name.text);
	return NULL;
}

/* Guards against a type of block that the table says can be merged, but that no code here writes.
 */
static struct op_error *check_nothing_dropped(const struct merge *merge,
					      const struct op_buffer *blocks)
{
	struct op_block_walk walk = { .in = op_buffer_cursor(blocks) };
	uint64_t missing =
		merge->block_types & ~(1ULL << OP_BLOCK_ROWS); /* The builder has those. */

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

struct op_error *op_coarsen(int set_dir, const struct op_coarsening *job, size_t *used,
			    struct op_segment_name *made)
{
	enum op_grain grain = op_grain_info(job->run->name.grain)->next;
	OP_AUTO(merge_deinit)
	struct merge merge = { .grain = grain, .window_ns = op_grain_info(grain)->window_ns };
	OP_AUTO_FREE struct op_buffer blocks = { 0 };
	const struct op_tables *tables = &merge.out.tables;

	*used = 0;
	merge.builder = op_builder_new(&merge.out);
	if (op_grain_info(grain)->is_folded) {
		merge.folder =
			op_folder_new(job->new_finder ? job->new_finder(job->images_dir) : NULL);
		for (const struct op_outline *outline = job->run - job->before;
		     !op_grain_info(job->run->name.grain)->is_folded &&
		     outline < job->run + job->count + job->after;
		     outline++)
			OP_TRY(survey(&merge, set_dir, outline));
	}
	for (; *used < job->count && tables->nodes.len < MOST_NODES &&
	       tables->images.len + tables->contexts.len < MOST_NAMED_ENTRIES;
	     ++*used)
		OP_TRY(add_segment(&merge, set_dir, &job->run[*used], job->run->name.first));
	*made = op_segment_name_of(&merge.out);
	flush_rows(&merge);
	op_put_segment_blocks(&blocks, &merge.out);
	OP_TRY(check_nothing_dropped(&merge, &blocks));
	return op_builder_write(merge.builder, set_dir, OP_MERGING, &blocks);
}

static struct op_error *write_rollup(int set_dir, const struct op_segment_name *name,
				     const char *file, const struct op_buffer *blocks)
{
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, name->text);

	OP_TRY(op_remove_tree(set_dir, OP_MERGING));
	OP_AUTO_CLOSE int fd =
		openat(set_dir, OP_MERGING, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd >= 0 && !fchmod(fd, 0644) && op_write_all(fd, blocks->at, blocks->len) &&
	    !fdatasync(fd) && !renameat(set_dir, OP_MERGING, dir, file))
		return NULL;
	struct op_error *err = op_fail_errno("cannot write %s/%s", name->text, file);

	unlinkat(set_dir, OP_MERGING, 0);
	return err;
}

struct op_error *op_roll_up(int set_dir, const struct op_coarsening *job, enum op_rollup rollup)
{
	struct op_outline source = *job->run;
	OP_AUTO(merge_deinit)
	struct merge merge = { .grain = (uint32_t)source.name.grain,
			       .window_ns = op_rollups[rollup].window_ns,
			       .is_rollup = true };
	OP_AUTO_FREE struct op_buffer blocks = { 0 };

	source.rollups &= (1U << rollup) - 1;
	merge.builder = op_builder_new(&merge.out);
	merge.folder = op_folder_new(job->new_finder ? job->new_finder(job->images_dir) : NULL);
	OP_TRY(survey(&merge, set_dir, &source));
	OP_TRY(add_segment(&merge, set_dir, &source, source.name.first));
	/* The windows come last, so that a file that was cut short has the wrong range. */
	flush_rows(&merge);
	op_builder_put_rows(merge.builder, &blocks);
	op_put_segment_blocks(&blocks, &merge.out);
	return write_rollup(set_dir, &source.name, op_rollups[rollup].file, &blocks);
}
