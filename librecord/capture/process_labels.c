#include "librecord/capture/process_labels.h"

void op_label_processes(struct op_process_labels *labels, struct op_commit *commit,
			const uint32_t *sampled, const struct op_sweep *sweep)
{
	size_t known = labels->stored.len;

	OP_EACH (context, commit->fresh.contexts)
		OP_PUSH(labels->tallied, *context);
	OP_EACH (group, commit->groups) {
		struct op_context context = labels->tallied.at[group->context];

		if (sweep)
			context.process =
				sweep->sampled.at[sampled[group - commit->groups.at]].process;
		group->context = OP_INTERN(labels->index, labels->stored, &context, sizeof context);
	}
	for (commit->fresh.contexts.len = 0; known < labels->stored.len; known++)
		OP_PUSH(commit->fresh.contexts, labels->stored.at[known]);
}

void op_process_labels_deinit(struct op_process_labels *labels)
{
	free(labels->tallied.at);
	free(labels->stored.at);
	free(labels->index.slots);
	*labels = (struct op_process_labels){ 0 };
}
