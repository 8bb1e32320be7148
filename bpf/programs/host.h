/* What the unwinder is given when it runs in user space (hosted.h). */
#pragma once

#include "bpf/programs/resource_record.h"
#include "bpf/programs/script_table.h"
#include "libutil/cursor.h"

#define OP_WORKSPACE_BYTES (256 << 10)

struct op_host {
	void *workspace; /* It has OP_WORKSPACE_BYTES, which are zeros before the first walk. */
	struct op_rule_table *rule_table;
	struct op_script_table *script_table;
	/* These two look at the thread's process, and return false if they find nothing there. */
	bool (*read)(void *context, void *to, size_t size, uint64_t address);
	bool (*find_mapping)(void *context, uint64_t address, struct op_kernel_mapping *mapping);
	void *context;
};

/* Returns the thread's attachment (walked.h), which lies in the workspace. */
typedef struct op_cursor op_hosted_walk(const struct op_host *host, const struct op_thread *thread);

/* This is the one to call. It hands a thread of an interpreter to one of the others. */
op_hosted_walk op_hosted_native;
#define OP_DECLARE_HOSTED(name) op_hosted_walk op_hosted_##name;
OP_EACH_RUNTIME(OP_DECLARE_HOSTED)
