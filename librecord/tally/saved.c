#include "librecord/tally/saved.h"

static struct op_script_function *copy_function(struct op_saved *saved,
						const struct op_function_info *info)
{
	size_t name_size = strlen(info->name) + 1, size = name_size + strlen(info->file) + 1;
	struct op_script_function *function = op_alloc(1, sizeof *function + size);
	char *texts = (char *)(function + 1);

	memcpy(texts, info->name, name_size);
	memcpy(texts + name_size, info->file, size - name_size);
	*function = (struct op_script_function){ texts, texts + name_size, .uid = info->owner_uid };
	saved->hash = op_mix(saved->hash, op_hash_bytes(texts, size));
	saved->size += sizeof *function + size;
	return function;
}

void op_saved_copy_stack(struct op_saved *saved, const struct op_tally *tally, struct op_node leaf)
{
	for (const struct op_node *node = &leaf; node;
	     node = node->parent ? &tally->nodes.at[node->parent - 1] : NULL) {
		struct op_woven_frame frame = { node->code.type, .offset = node->offset };

		if (frame.type == OP_FRAME_SCRIPT) {
			frame.function =
				copy_function(saved, &tally->functions.at[node->code.number]);
		} else if (frame.type != OP_FRAME_GAP) {
			frame.object = op_object_share(tally->objects.at[node->code.number]);
			saved->hash = op_mix(saved->hash, (uintptr_t)frame.object);
		}
		saved->hash = op_mix(op_mix(saved->hash, frame.offset), frame.type);
		OP_PUSH(saved->stack, frame);
	}
	saved->size += saved->stack.cap * sizeof *saved->stack.at;
}

void op_saved_free(struct op_saved *saved)
{
	OP_EACH (frame, saved->stack)
		if (frame->type == OP_FRAME_SCRIPT)
			free(frame->function);
		else
			op_object_release(frame->object);
	op_object_release(saved->application);
	free(saved->stack.at);
	free(saved->cgroup);
	free(saved);
}
