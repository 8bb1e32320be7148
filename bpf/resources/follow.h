/* The hooks that are loaded if only one process is watched, with its descendants. */
#pragma once

#include "bpf/resources/waiting.h"

SEC("tp_btf/sched_process_fork")
int follow_fork(__u64 *arguments)
{
	if (bpf_task_storage_get(&threads, (void *)arguments[0], NULL, 0))
		bpf_task_storage_get(&threads, (void *)arguments[1], NULL,
				     BPF_LOCAL_STORAGE_GET_F_CREATE);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int follow_exec(__u64 *arguments)
{
	struct op_resource_state *state = only_entry(&resource_state);
	struct watched *thread = bpf_task_storage_get(&threads, (void *)arguments[0], NULL, 0);

	if (!state || !state->starts_at_exec || !thread)
		return 0;
	state->starts_at_exec = false;
	start_counting(state, (void *)arguments[0], thread);
	state->is_on = true;
	return 0;
}
