#include "librecord/tally/tally.h"

#include "librecord/tally/row_sort.h"

#define MOST_UNMERGED_ROWS 131072

void op_tally_number_image(struct op_tally *tally, struct op_object *object)
{
	object->numbered_in = tally->segments + 1;
	object->number = (uint32_t)tally->objects.len;
	OP_PUSH(tally->objects, object);
	OP_PUSH(tally->fresh_objects, op_object_share(object));
}

uint32_t op_tally_text(struct op_tally *tally, const char *text)
{
	for (uint64_t key = op_hash_bytes(text, strlen(text));; key++) {
		uint32_t *number = op_map_get(&tally->text_numbers, key);

		if (!number) {
			number = OP_NEW(uint32_t);
			*number = (uint32_t)tally->texts.len;
			op_list_add(&tally->texts, text);
			op_map_put(&tally->text_numbers, key, number);
		}
		if (!strcmp(tally->texts.at[*number], text))
			return *number;
	}
}

uint32_t op_tally_context(struct op_tally *tally, const struct op_context *context)
{
	size_t known = tally->contexts.len;
	uint32_t number =
		OP_INTERN(tally->context_index, tally->contexts, context, sizeof *context);

	tally->data_contexts += number == known && context->data_image;
	return number;
}

uint32_t op_tally_callers(struct op_tally *tally, uint32_t parent, const struct op_frame *frames,
			  size_t count)
{
	while (count--) {
		struct op_object *object = frames[count].object;
		struct op_node node = { frames[count].offset,
					object ? op_native_code_id(op_tally_image(tally, object))
					       : (struct op_code_id){ .type = OP_FRAME_GAP },
					parent };

		parent = OP_INTERN_CHILD(tally->node_index, tally->nodes, &node, sizeof node,
					 parent) +
			 1;
	}
	return parent;
}

static uint32_t number_function(struct op_tally *tally, struct op_script_function *function)
{
	if (function->numbered_in == tally->segments + 1)
		return function->number;
	struct op_function_info info = { op_strings_add(&tally->function_texts, function->name),
					 op_strings_add(&tally->function_texts, function->file),
					 function->uid };

	function->numbered_in = tally->segments + 1;
	return function->number =
		       OP_INTERN(tally->function_index, tally->functions, &info, sizeof info);
}

struct op_node op_tally_woven(struct op_tally *tally, const struct op_woven *stack)
{
	uint32_t parent = 0;

	for (const struct op_woven_frame *frame = stack->at + stack->len - 1;; frame--) {
		struct op_node node = { frame->offset,
					{ frame->type == OP_FRAME_SCRIPT
						  ? number_function(tally, frame->function)
					  : frame->object ? op_tally_image(tally, frame->object)
							  : 0,
					  frame->type },
					parent };

		if (frame == stack->at)
			return node;
		parent = OP_INTERN_CHILD(tally->node_index, tally->nodes, &node, sizeof node,
					 parent) +
			 1;
	}
}

/* Sorts the rows by group, offset and caller, and merges rows in which all three are equal. */
static void merge_rows(struct op_tally *tally)
{
	OP_AUTO_FREE size_t *next = op_alloc(tally->groups.len + 1, sizeof *next);
	struct op_row *rows = tally->rows.at;

	OP_RESERVE(tally->spare, tally->rows.len);
	OP_EACH (row, tally->rows)
		next[row->group + 1]++;
	for (size_t i = 0; i < tally->groups.len; i++)
		next[i + 1] += next[i];
	OP_EACH (row, tally->rows)
		tally->spare.at[next[row->group]++] = *row;
	tally->rows.len = 0;
	for (size_t i = 0, start = 0; i < tally->groups.len; start = next[i++]) {
		struct op_row *group = tally->spare.at + start;
		size_t count =
			op_rows_sort_and_merge(group, rows + tally->rows.len, next[i] - start);

		memcpy(rows + tally->rows.len, group, count * sizeof *group);
		tally->rows.len += count;
	}
	tally->merged_rows = tally->rows.len;
}

uint32_t op_tally_sampled(struct op_tally *tally, struct op_sampled sampled)
{
	uint32_t number = OP_INTERN(tally->sampled_index, tally->sampled, &sampled,
				    offsetof(struct op_sampled, time_ns));
	uint64_t *last_ns = &tally->sampled.at[number].time_ns;

	*last_ns = OP_MAX(*last_ns, sampled.time_ns);
	return number;
}

void op_tally_count(struct op_tally *tally, struct op_tally_group group, uint64_t offset,
		    uint32_t caller, uint64_t samples, uint64_t weight)
{
	uint32_t number = OP_INTERN(tally->group_index, tally->groups, &group, sizeof group);

	OP_PUSH(tally->rows, { offset, caller, number, samples, weight });
	if (tally->rows.len == MOST_UNMERGED_ROWS)
		merge_rows(tally);
}

static void hand_over_rows(struct op_tally *tally, struct op_closed_window *closed)
{
	merge_rows(tally);
	closed->rows = op_memdup(tally->rows.at, tally->rows.len * sizeof *closed->rows);
	OP_EACH (group, tally->groups) {
		OP_PUSH(closed->commit.groups, { .context = group->context, .code = group->code });
		OP_PUSH(closed->sampled, (uint32_t)group->sampled);
	}
	for (size_t i = tally->rows.len; i--;) {
		struct op_group *group = &closed->commit.groups.at[closed->rows[i].group];

		group->rows = &closed->rows[i];
		group->row_count++;
	}
	closed->row_count = tally->rows.len;
	tally->rows.len = tally->groups.len = tally->merged_rows = 0;
	op_index_clear(&tally->group_index);
}

void op_tally_close_window(struct op_tally *tally, struct op_sweep *sweep,
			   struct op_closed_window *closed)
{
	struct op_tables *fresh = &closed->commit.fresh;

	*closed = (struct op_closed_window){ .commit.window = tally->window, .sweep = sweep };
	OP_EACH (sampled, tally->sampled)
		OP_PUSH(sweep->sampled, *sampled);
	tally->sampled.len = 0;
	op_index_clear(&tally->sampled_index);
	tally->window = (struct op_window){ 0 };
	OP_EACH (object, tally->fresh_objects)
		OP_PUSH(closed->objects, *object);
	tally->fresh_objects.len = 0;
	while (tally->stored_texts < tally->texts.len)
		OP_PUSH(fresh->texts, op_strdup(tally->texts.at[tally->stored_texts++]));
	while (tally->stored_contexts < tally->contexts.len)
		OP_PUSH(fresh->contexts, tally->contexts.at[tally->stored_contexts++]);
	while (tally->stored_functions < tally->functions.len) {
		const struct op_function_info *function =
			&tally->functions.at[tally->stored_functions++];

		OP_PUSH(fresh->functions, { op_strdup(function->name), op_strdup(function->file),
					    function->owner_uid });
	}
	OP_RESERVE(fresh->nodes, tally->nodes.len - tally->stored_nodes);
	while (tally->stored_nodes < tally->nodes.len)
		OP_PUSH(fresh->nodes, tally->nodes.at[tally->stored_nodes++]);
	if (tally->rows.len)
		hand_over_rows(tally, closed);
}

void op_tally_end_segment(struct op_tally *tally)
{
	struct op_tally next = { .window = tally->window, .segments = tally->segments + 1 };

	op_tally_deinit(tally);
	*tally = next;
}

void op_tally_deinit(struct op_tally *tally)
{
	OP_EACH (object, tally->fresh_objects)
		op_object_release(*object);
	free(tally->fresh_objects.at);
	free(tally->objects.at);
	op_list_deinit(&tally->texts);
	op_map_destroy(&tally->text_numbers, free);
	free(tally->contexts.at);
	free(tally->functions.at);
	free(tally->function_index.slots);
	op_strings_deinit(&tally->function_texts);
	free(tally->nodes.at);
	free(tally->groups.at);
	free(tally->rows.at);
	free(tally->context_index.slots);
	free(tally->node_index.slots);
	free(tally->group_index.slots);
	free(tally->spare.at);
	free(tally->sampled.at);
	free(tally->sampled_index.slots);
}
