#include "libdb/format/format1.h"

#include "libutil/intern.h"

void op_format1_type_event(struct op_event_info *event, const char *unit)
{
	event->unit = OP_UNIT_EVENTS;
	for (enum op_unit known = 0; known < OP_UNITS; known++)
		if (!strcmp(unit, op_unit_name(known)))
			event->unit = known;
	event->kind = !strcmp(event->name, OP_OFF_CPU)	      ? OP_EVENT_WAIT
		      : !strcmp(event->name, OP_BRANCH_EVENT) ? OP_EVENT_BRANCH
		      : !strcmp(event->name, OP_TRACE_EVENT)  ? OP_EVENT_TRACE
							      : op_kind_of_sampled(event->unit);
}

bool op_format1_take_context(struct op_cursor in, struct op_context *context)
{
	*context = (struct op_context){ .event = (uint32_t)op_take_varint(&in) };
	context->application = (uint32_t)op_take_varint(&in);
	context->cgroup = (uint32_t)op_take_varint(&in);
	context->cpu = (uint32_t)op_take_varint(&in) - 1;
	context->tgid = (uint32_t)op_take_varint(&in) - 1;
	context->tid = (uint32_t)op_take_varint(&in) - 1;
	return !in.overrun;
}

bool op_format1_needs_nodes(const struct op_header *header)
{
	return header->separate & OP_SEPARATE_DATA;
}

/* The kinds of the made-up images. */
enum made_up {
	REAL,
	CUT = 6, /* The root of a cut stack. Its offset is the enum op_cut. */
	ACCESS,	 /* A row's first node. Its parent is the data's place, and the callers follow. */
	WAIT,	 /* The leaf of every off-CPU stack. Its offset is 0 for asleep, and 1 for ready. */
};

/* What a node meant in format 1. */
struct old_node {
	uint8_t made_up; /* enum made_up */
	uint8_t cut;	 /* The enum op_cut of the stack that the node is in. */
};

/* A context that the conversion has added to the tables. */
struct added_context {
	struct op_context labels;
	uint64_t number;
};

struct op_format1 {
	struct op_tables *tables;
	uint8_t *made_up;	/* An enum made_up for each image. */
	struct old_node *nodes; /* Indexed by node number; entry 0 stands for no node. */
	OP_VEC(struct added_context) contexts;
	struct op_index context_index;
};

static enum made_up made_up_kind(const struct op_format1 *conversion, struct op_code_id code)
{
	return op_image_of(conversion->tables, code) ? conversion->made_up[code.number] : REAL;
}

/* Returns 0 for the made-up root of a cut stack, which is not a caller, and otherwise `number`. */
static uint32_t real_node(const struct op_format1 *conversion, uint32_t number)
{
	return conversion->nodes[number].made_up == CUT ? 0 : number;
}

/* Nodes keep their numbers. The made-up ones stay in the table, but no stack leads to them. */
static void convert_nodes(struct op_format1 *conversion)
{
	struct op_tables *tables = conversion->tables;

	conversion->nodes = op_alloc(tables->nodes.len + 1, sizeof *conversion->nodes);
	OP_EACH (node, tables->nodes) {
		struct old_node *old = &conversion->nodes[node - tables->nodes.at + 1];

		old->made_up = made_up_kind(conversion, node->code);
		old->cut = old->made_up != CUT		 ? conversion->nodes[node->parent].cut
			   : node->offset < OP_CUT_COUNT ? (uint8_t)node->offset
							 : OP_CUT_NO_RULE;
		node->parent = real_node(conversion, node->parent);
		if (old->made_up)
			node->code = (struct op_code_id){ .type = OP_FRAME_NONE };
	}
}

struct op_format1 *op_format1_convert_tables(struct op_tables *tables, bool has_nodes)
{
	struct op_format1 *conversion = OP_NEW(struct op_format1);
	bool has_made_up = false;

	conversion->tables = tables;
	conversion->made_up = op_alloc(tables->images.len, 1);
	OP_EACH (image, tables->images) {
		/* Format 1 stored 0, which means root, as the owner of every JIT. */
		if (image->kind == OP_IMAGE_JIT)
			image->owner_uid = UINT32_MAX;
		if (image->kind < CUT || image->kind > WAIT)
			continue;
		conversion->made_up[image - tables->images.at] = (uint8_t)image->kind;
		image->kind = OP_IMAGE_UNNAMED;
		has_made_up = true;
	}
	if (!has_made_up || !has_nodes) {
		op_format1_free(conversion);
		return NULL;
	}
	convert_nodes(conversion);
	return conversion;
}

void op_format1_free(struct op_format1 *conversion)
{
	if (!conversion)
		return;
	free(conversion->made_up);
	free(conversion->nodes);
	free(conversion->contexts.at);
	free(conversion->context_index.slots);
	free(conversion);
}

/* Moves the row's first two nodes into the labels of its data address. */
static void label_data(const struct op_tables *tables, struct op_row *row,
		       struct op_context *labels)
{
	const struct op_node *access = &tables->nodes.at[row->caller - 1];
	const struct op_node *place = access->parent ? &tables->nodes.at[access->parent - 1] : NULL;

	row->caller = place ? place->parent : 0;
	if (!place || !op_image_of(tables, place->code))
		return;
	labels->data_image = place->code.number + 1;
	labels->data_offset = place->offset;
	labels->access = (struct op_access){ .latency = (uint32_t)(access->offset >> 6),
					     .level = access->offset & 15,
					     .is_miss = access->offset >> 4 & 1,
					     .is_anonymous = access->offset >> 5 & 1 };
}

/* Moves the row's leaf into the label of its wait. Its first caller becomes the leaf. */
static void label_wait(const struct op_tables *tables, struct op_row *row, struct op_code_id *leaf,
		       struct op_context *labels)
{
	struct op_node first = row->caller ? tables->nodes.at[row->caller - 1]
					   : (struct op_node){ .code.type = OP_FRAME_NONE };

	labels->reason = row->offset ? OP_REASON_RUN_QUEUE : OP_REASON_ASLEEP;
	*leaf = first.code;
	row->offset = first.offset;
	row->caller = first.parent;
}

/* Returns the number of the context with these labels, and adds it to the tables if it is new. */
static uint32_t number_context(struct op_format1 *conversion, const struct op_context *labels)
{
	struct op_tables *tables = conversion->tables;
	struct added_context fresh = { *labels, tables->contexts.len };
	uint32_t at =
		OP_INTERN(conversion->context_index, conversion->contexts, &fresh, sizeof *labels);
	uint64_t number =
		conversion->contexts.at ? conversion->contexts.at[at].number : fresh.number;

	if (number == fresh.number)
		OP_PUSH(tables->contexts, *labels);
	return (uint32_t)number;
}

/* Converts one row of `group`, and returns the group that it now belongs to, with no rows. */
static struct op_group convert_row(struct op_format1 *conversion, const struct op_group *group,
				   struct op_row *row)
{
	struct op_group converted = { group->window, group->context, group->code, 0, row };
	struct old_node first = conversion->nodes[row->caller];
	bool is_wait = made_up_kind(conversion, group->code) == WAIT;

	if (!first.cut && !first.made_up && !is_wait)
		return converted;
	struct op_context labels = conversion->tables->contexts.at[group->context];

	labels.cut = first.cut;
	row->caller = real_node(conversion, row->caller);
	if (first.made_up == ACCESS)
		label_data(conversion->tables, row, &labels);
	if (is_wait)
		label_wait(conversion->tables, row, &converted.code, &labels);
	converted.context = number_context(conversion, &labels);
	return converted;
}

void op_format1_convert_group(struct op_format1 *conversion, const struct op_group *group,
			      struct op_row *rows,
			      void (*visit)(void *state, const struct op_group *group), void *state)
{
	struct op_group run = { 0 };

	for (struct op_row *row = rows; row < rows + group->row_count; row++) {
		struct op_group own = convert_row(conversion, group, row);

		if (run.row_count && (own.context != run.context ||
				      op_code_id_bits(own.code) != op_code_id_bits(run.code) ||
				      row->offset < row[-1].offset)) {
			visit(state, &run);
			run.row_count = 0;
		}
		if (!run.row_count)
			run = own;
		run.row_count++;
	}
	if (run.row_count)
		visit(state, &run);
}

void op_format1_convert_event(const struct op_format1 *conversion, struct op_trace_event *event)
{
	event->cut = conversion->nodes[event->stack].cut;
	event->stack = real_node(conversion, (uint32_t)event->stack);
}
