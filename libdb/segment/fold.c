/*
 * Paths are known by their hashes. A survey adds up weights in a table that is indexed by a part of
 * the hash, and marks the slots that reach the share. Paths that fall in one slot only raise each
 * other's weights, so every common path is found. A few rare ones are kept too, which does no harm.
 */
#include "libdb/segment/fold.h"

#include "libutil/trie_index.h"

#include <math.h>

#define SLOTS (1U << 18)
/* This bounds the memory. Any further hours are weighed with the last piece. */
#define MOST_PIECES 64
#define LEAF_HASH 1 /* Takes the place of a parent's hash, to weigh a function as a leaf. */
#define TEXT_HASH 2 /* The same, to weigh a file or a waker. */

/* A resource's pieces have 0 or one of these in place of an hour. */
enum { IDLE_PIECE = 1, NET_PIECE };
#define LEAST_NET_BYTES (512.0 * OP_MIB) /* A smaller net growth is taken to be this much. */

/*
 * The weights of one event in one hour of the segment that is being surveyed. A resource has fewer
 * samples, and one piece for all hours. Its idle waits have another, or all else would seem rare.
 */
struct piece {
	uint64_t hour;
	uint32_t event;
	double total;
	/*
	 * By node, from 0: the weight of the rows that each calls, and at the end of all below it.
	 */
	float *of_node;
	float *of_slot; /* The weight of the paths and the leaves that hash to each slot. */
};

struct surveyed {
	uint64_t first_sequence, grain;
};

/* What becomes of one of the segment's nodes. */
struct step {
	uint32_t node : 31; /* The folded segment's node for the innermost common caller, or 0. */
	uint32_t is_whole : 1; /* The node is common itself, so no frame is lost above it. */
};

/* Rows that wait to be handed on as one group. */
struct pending {
	struct op_code_id code;
	OP_VEC(struct op_row) rows;
};

struct op_folder {
	struct op_functions *functions;
	uint64_t is_common[SLOTS / 64];
	OP_VEC(struct surveyed) surveyed;
	const struct op_reading *next;
	bool refolds;

	/* Of the segment that is being read. */
	const struct op_segment *in;
	struct op_segment out;	 /* It borrows all but the images, contexts and nodes of `in`. */
	bool passes;		 /* It is handed on unchanged. */
	OP_VEC(uint64_t) hashes; /* Of the path to each node, from 0. */
	OP_VEC(struct piece) pieces;
	OP_VEC(struct step) steps;
	/* For each context of `in` and each enum op_fold: the context of `out` plus one, or 0. */
	OP_VEC(uint32_t) contexts;
	struct pending pending[OP_FOLD_COUNT];
	struct op_trie_index node_index;
};

struct op_folder *op_folder_new(struct op_function_finder *finder)
{
	struct op_folder *folder = OP_NEW(struct op_folder);

	folder->functions = op_functions_new(finder);
	return folder;
}

void op_folder_free_at(struct op_folder **pointer)
{
	struct op_folder *folder = *pointer;

	if (!folder)
		return;
	op_functions_free(folder->functions);
	free(folder->out.tables.images.at);
	free(folder->out.tables.contexts.at);
	free(folder->out.tables.nodes.at);
	free(folder->surveyed.at);
	free(folder->hashes.at);
	free(folder->pieces.at);
	free(folder->steps.at);
	free(folder->contexts.at);
	for (size_t i = 0; i < OP_FOLD_COUNT; i++)
		free(folder->pending[i].rows.at);
	free(folder->node_index.slots);
	free(folder);
}

void op_folder_refold(struct op_folder *folder)
{
	folder->refolds = true;
}

static uint64_t path_hash(uint64_t parent, uint64_t function)
{
	return op_mix(parent * 0x9e3779b97f4a7c15, function);
}

static void make_common(struct op_folder *folder, uint64_t hash)
{
	folder->is_common[hash % SLOTS / 64] |= 1ULL << hash % 64;
}

static bool is_common(const struct op_folder *folder, uint64_t hash)
{
	return folder->is_common[hash % SLOTS / 64] >> hash % 64 & 1;
}

static void turn_to(struct op_folder *folder, const struct op_segment *segment)
{
	struct op_tables tables = folder->out.tables;

	tables.images.len = tables.contexts.len = tables.nodes.len = 0;
	OP_EACH (image, segment->tables.images)
		OP_PUSH(tables.images, *image);
	tables.texts = segment->tables.texts;
	tables.functions = segment->tables.functions;
	tables.processes = segment->tables.processes;
	folder->in = segment;
	folder->out = *segment;
	folder->out.tables = tables;
	folder->out.is_summary = true;
	folder->hashes.len = 0;
	OP_EXTEND(folder->hashes, segment->tables.nodes.len + 1);
	op_functions_begin(folder->functions, &segment->tables, &folder->out.tables);
}

/* A branch's nodes are its source, which is part of the sample and no caller. */
static bool is_branch(const struct op_segment *segment, const struct op_context *labels)
{
	return segment->header.events[labels->event].kind == OP_EVENT_BRANCH;
}

static bool begin_survey(void *context, const struct op_segment *segment)
{
	struct op_folder *folder = context;

	if (folder->next->segment && !folder->next->segment(folder->next->context, segment))
		return false;
	turn_to(folder, segment);
	OP_PUSH(folder->surveyed, { segment->header.first_sequence, segment->header.grain });
	OP_EACH (node, segment->tables.nodes)
		folder->hashes.at[node - segment->tables.nodes.at + 1] =
			op_is_dispatch(node->code)
				? folder->hashes.at[node->parent]
				: path_hash(folder->hashes.at[node->parent],
					    op_function_at(folder->functions, node->code,
							   node->offset)
						    .hash);
	return true;
}

/* Windows follow each other, so few pieces are ever searched. */
static struct piece *piece_of(struct op_folder *folder, const struct op_group *group,
			      const struct op_context *labels, bool is_net)
{
	uint32_t event = labels->event;
	const struct op_segment *segment = folder->in;
	size_t window = op_window_of(segment, group);
	uint64_t hour =
		window == SIZE_MAX
			? 0
			: (segment->windows.at[window].start_wall_ns + OP_SEAMLESS_NS) / OP_HOUR;

	if (op_is_resource(segment->header.events[event].kind))
		hour = is_net ? NET_PIECE : labels->reason == OP_REASON_IDLE;
	OP_EACH (piece, folder->pieces)
		if ((piece->hour == hour && piece->event == event) ||
		    piece == folder->pieces.at + MOST_PIECES - 1)
			return piece;
	OP_PUSH(folder->pieces, { hour, event, 0, op_alloc(folder->hashes.len, sizeof(float)),
				  op_alloc(SLOTS, sizeof(float)) });
	return &folder->pieces.at[folder->pieces.len - 1];
}

/* `label` is the number of a text plus one. */
static uint64_t hash_of_text(const struct op_segment *segment, uint32_t label)
{
	const char *text = segment->tables.texts.at[label - 1];

	return path_hash(TEXT_HASH, op_hash_bytes(text, strlen(text)));
}

/* Adds the group's weights to a piece, or subtracts them if `sign` is -1. */
static void add_to_piece(struct op_folder *folder, struct piece *piece,
			 const struct op_segment *segment, const struct op_group *group, float sign)
{
	const struct op_context *labels = &segment->tables.contexts.at[group->context];
	uint32_t text = labels->file ? labels->file : labels->waker;
	float *of_text = text ? &piece->of_slot[hash_of_text(segment, text) % SLOTS] : NULL;

	for (const struct op_row *row = group->rows;
	     piece->of_slot && row < group->rows + group->row_count; row++) {
		piece->total += sign * (double)row->weight;
		piece->of_node[row->caller] += sign * (float)row->weight;
		if (of_text)
			*of_text += sign * (float)row->weight;
		if (labels->fold == OP_FOLD_PATH)
			continue;
		uint64_t leaf = op_function_at(folder->functions, group->code, row->offset).hash;

		piece->of_slot[path_hash(LEAF_HASH, leaf) % SLOTS] += sign * (float)row->weight;
		/*
		 * A path's weight includes the samples that end in it, and not only its callees'.
		 */
		if (labels->fold == OP_UNFOLDED)
			piece->of_slot[path_hash(folder->hashes.at[row->caller], leaf) % SLOTS] +=
				sign * (float)row->weight;
	}
}

/* Memory is also weighed net of what is given back, so that churn does not hide a slow leak. */
static void survey_group(void *context, const struct op_segment *segment,
			 const struct op_group *group)
{
	struct op_folder *folder = context;
	const struct op_context *labels = &segment->tables.contexts.at[group->context];

	if (is_branch(segment, labels) || labels->reason == OP_REASON_TOTAL)
		return;
	add_to_piece(folder, piece_of(folder, group, labels, false), segment, group, 1);
	if (segment->header.events[labels->event].kind == OP_EVENT_MEMORY)
		add_to_piece(folder, piece_of(folder, group, labels, true), segment, group,
			     labels->is_given_back ? -1 : 1);
}

static void end_survey(void *context, const struct op_segment *segment)
{
	struct op_folder *folder = context;

	OP_EACH (piece, folder->pieces) {
		/* The margin is for the rounding of the sums. */
		double share = !op_is_resource(segment->header.events[piece->event].kind)
				       ? OP_FOLD_SHARE
			       : piece->hour == IDLE_PIECE ? OP_IDLE_FOLD_SHARE
							   : OP_RESOURCE_FOLD_SHARE;
		bool is_net = op_is_resource(segment->header.events[piece->event].kind) &&
			      piece->hour == NET_PIECE;
		float least = (float)(0.99 * share *
				      OP_MAX(fabs(piece->total), is_net * LEAST_NET_BYTES));

		for (size_t node = segment->tables.nodes.len; node; node--) {
			if (fabsf(piece->of_node[node]) <= 0)
				continue;
			piece->of_node[segment->tables.nodes.at[node - 1].parent] +=
				piece->of_node[node];
			if (!op_is_dispatch(segment->tables.nodes.at[node - 1].code))
				piece->of_slot[folder->hashes.at[node] % SLOTS] +=
					piece->of_node[node];
		}
		for (size_t slot = 0; slot < SLOTS; slot++)
			if (fabsf(piece->of_slot[slot]) > least)
				make_common(folder, slot);
		free(piece->of_node);
		free(piece->of_slot);
	}
	folder->pieces.len = 0;
}

static bool forward_wants(void *context, const struct op_outline *outline)
{
	const struct op_reading *next = ((struct op_folder *)context)->next;

	return next->wants(next->context, outline);
}

static unsigned forward_rollups(void *context, const struct op_outline *outline)
{
	const struct op_reading *next = ((struct op_folder *)context)->next;

	return next->rollups(next->context, outline);
}

static bool forward_takes_long_rollup(void *context, const struct op_segment *rollup)
{
	const struct op_reading *next = ((struct op_folder *)context)->next;

	return next->takes_long_rollup(next->context, rollup);
}

/* The reading, with the folder in the place of its context. */
static struct op_reading interpose(struct op_folder *folder, const struct op_reading *reading)
{
	struct op_reading own = *reading;

	folder->next = reading;
	own.context = folder;
	own.wants = reading->wants ? forward_wants : NULL;
	own.rollups = reading->rollups ? forward_rollups : NULL;
	own.takes_long_rollup = forward_takes_long_rollup;
	own.event = NULL;
	return own;
}

struct op_reading op_folder_survey(struct op_folder *folder, const struct op_reading *reading)
{
	struct op_reading own = interpose(folder, reading);

	own.segment = begin_survey;
	own.group = survey_group;
	own.segment_end = end_survey;
	return own;
}

static uint32_t add_node(struct op_folder *folder, struct op_node node)
{
	return OP_INTERN_CHILD(folder->node_index, folder->out.tables.nodes, &node, sizeof node,
			       node.parent) +
	       1;
}

/* Only a node under a common one needs its function looked up, and most are not. */
static void keep_common_nodes(struct op_folder *folder)
{
	const struct op_tables *in = &folder->in->tables;
	bool keeps_all = op_segment_is_folded(folder->in) && !folder->refolds;

	free(folder->node_index.slots);
	folder->node_index = (struct op_trie_index){ 0 };
	folder->steps.len = 0;
	OP_RESERVE(folder->steps, in->nodes.len + 1);
	OP_PUSH(folder->steps, { .is_whole = true });
	OP_EACH (node, in->nodes) {
		struct step step = folder->steps.at[node->parent];

		if (op_is_dispatch(node->code)) {
			folder->hashes.at[folder->steps.len] = folder->hashes.at[node->parent];
		} else if (step.is_whole) {
			struct op_function_frame frame =
				op_function_at(folder->functions, node->code, node->offset);
			uint64_t hash = path_hash(folder->hashes.at[node->parent], frame.hash);

			folder->hashes.at[folder->steps.len] = hash;
			step.is_whole = keeps_all || is_common(folder, hash);
			if (step.is_whole)
				step.node =
					add_node(folder, (struct op_node){ frame.offset, frame.code,
									   step.node });
		}
		OP_PUSH(folder->steps, step);
	}
}

static bool was_surveyed(const struct op_folder *folder, const struct op_header *header)
{
	OP_EACH (one, folder->surveyed)
		if (one->first_sequence == header->first_sequence && one->grain == header->grain)
			return true;
	return false;
}

static bool begin_fold(void *context, const struct op_segment *segment)
{
	struct op_folder *folder = context;
	const struct op_reading *next = folder->next;

	folder->passes = !next->copies &&
			 (op_segment_is_folded(segment) || !was_surveyed(folder, &segment->header));
	if (folder->passes)
		return next->segment(next->context, segment);
	turn_to(folder, segment);
	folder->contexts.len = 0;
	keep_common_nodes(folder);
	return next->segment(next->context, &folder->out);
}

static uint32_t context_with(struct op_folder *folder, uint32_t local, enum op_fold fold)
{
	struct op_context labels = folder->in->tables.contexts.at[local];

	OP_EXTEND(folder->contexts, ((size_t)local + 1) * OP_FOLD_COUNT);
	uint32_t *number = &folder->contexts.at[(size_t)local * OP_FOLD_COUNT + fold];

	if (!*number) {
		labels.fold = fold;
		if (labels.file && !is_common(folder, hash_of_text(folder->in, labels.file)))
			labels.file = 0;
		if (labels.waker && !is_common(folder, hash_of_text(folder->in, labels.waker)))
			labels.waker = 0;
		labels.cut = fold == OP_FOLD_LEAF ? OP_WHOLE
						  : labels.cut; /* It has no stack to be cut. */
		OP_PUSH(folder->out.tables.contexts, labels);
		*number = (uint32_t)folder->out.tables.contexts.len;
	}
	return *number - 1;
}

static void hand_on(struct op_folder *folder, const struct op_group *from, enum op_fold fold)
{
	struct pending *pending = &folder->pending[fold];

	if (!pending->rows.len)
		return;
	struct op_group group = { from->window, context_with(folder, from->context, fold),
				  pending->code, pending->rows.len, pending->rows.at };

	folder->next->group(folder->next->context, &folder->out, &group);
	pending->rows.len = 0;
}

/* `leaf.parent` is a node of the folded segment. */
static void add_row(struct op_folder *folder, const struct op_group *from, const struct op_row *row,
		    enum op_fold fold, struct op_node leaf)
{
	struct pending *pending = &folder->pending[fold];

	if (!op_reading_takes(folder->next, fold))
		return;
	if (op_code_id_bits(pending->code) != op_code_id_bits(leaf.code))
		hand_on(folder, from, fold);
	pending->code = leaf.code;
	OP_PUSH(pending->rows, { leaf.offset, leaf.parent, 0, row->samples, row->weight });
}

/* Copies a branch's one or two nodes as they are. */
static uint32_t copy_nodes(struct op_folder *folder, uint32_t local)
{
	const struct op_node *nodes = folder->in->tables.nodes.at;
	uint32_t before = local ? nodes[local - 1].parent : 0;

	if (before)
		before = add_node(folder, (struct op_node){ nodes[before - 1].offset,
							    nodes[before - 1].code, 0 });
	return local ? add_node(folder, (struct op_node){ nodes[local - 1].offset,
							  nodes[local - 1].code, before })
		     : 0;
}

static void fold_row(struct op_folder *folder, const struct op_group *group,
		     const struct op_context *labels, const struct op_row *row)
{
	struct step step = folder->steps.at[row->caller];
	struct op_function_frame frame =
		op_function_at(folder->functions, group->code, row->offset);
	struct op_node leaf = { frame.offset, frame.code, step.node };

	if (labels->fold == OP_FOLD_PATH) {
		add_row(folder, group, row, OP_FOLD_PATH,
			(struct op_node){ 0, group->code, step.node });
	} else if (step.is_whole) {
		add_row(folder, group, row, labels->fold, leaf);
	} else if (!labels->reason && is_common(folder, path_hash(LEAF_HASH, frame.hash))) {
		add_row(folder, group, row, OP_FOLD_CALLERS, leaf);
	} else {
		struct op_code_id image =
			labels->reason ? (struct op_code_id){ .type = OP_FRAME_NONE } : group->code;

		add_row(folder, group, row, OP_FOLD_PATH, (struct op_node){ 0, image, step.node });
		if (labels->reason) { /* Its own leaf is in the scheduler, which tells a flat report
				       nothing. */
			leaf = op_waiting_frame(
				&folder->in->tables,
				(struct op_node){ row->offset, group->code, row->caller });
			frame = op_function_at(folder->functions, leaf.code, leaf.offset);
		}
		add_row(folder, group, row, OP_FOLD_LEAF,
			(struct op_node){ frame.offset, frame.code, 0 });
	}
}

static void fold_group(void *context, const struct op_segment *segment,
		       const struct op_group *group)
{
	struct op_folder *folder = context;
	const struct op_context *labels = &segment->tables.contexts.at[group->context];

	if (folder->passes) {
		folder->next->group(folder->next->context, segment, group);
		return;
	}
	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++)
		if (is_branch(segment, labels))
			add_row(folder, group, row, OP_UNFOLDED,
				(struct op_node){ row->offset, group->code,
						  copy_nodes(folder, row->caller) });
		else
			fold_row(folder, group, labels, row);
	for (enum op_fold fold = 0; fold < OP_FOLD_COUNT; fold++)
		hand_on(folder, group, fold);
}

static void end_fold(void *context, const struct op_segment *segment)
{
	struct op_folder *folder = context;

	if (folder->next->segment_end)
		folder->next->segment_end(folder->next->context,
					  folder->passes ? segment : &folder->out);
}

struct op_reading op_folder_filter(struct op_folder *folder, const struct op_reading *reading)
{
	struct op_reading own = interpose(folder, reading);

	own.segment = begin_fold;
	own.group = fold_group;
	own.segment_end = end_fold;
	return own;
}
