/*
 * Loads the BPF unwinder (programs/unwind.c), and writes its table of rules. It needs Linux 6.1
 * with BTF. One thread writes the table, and any thread may read the totals.
 */
#pragma once

#include "bpf/loader.h"
#include "bpf/programs/script_table.h"
#include "bpf/programs/walked.h"
#include "libpmu/sampling/sampler.h"

struct op_unwinder;

/*
 * Loads the unwinder for the events of `sampling` that can have one, and gives `sampling` the hooks
 * that attach it. With a depth of 0 it finds only the innermost script frame. The caller frees
 * `*out`, which only a success sets, after closing the sampler.
 */
struct op_error *op_unwinder_open(struct op_sampling *sampling, uint32_t depth,
				  struct op_unwinder **out);
void op_unwinder_free(struct op_unwinder *unwinder); /* Accepts NULL. */

/* Returns the sums over all CPUs, and the memory of the maps. Both accept NULL. */
struct op_walk_totals op_unwinder_totals(const struct op_unwinder *unwinder);
uint64_t op_unwinder_bytes(const struct op_unwinder *unwinder);
/* From now on only one stack in so many is walked. */
void op_unwinder_thin(struct op_unwinder *unwinder, unsigned one_in);
/*
 * Loads a runtime's reader, unless it is loaded. This takes a while. One thread at a time may call
 * it.
 */
struct op_error *op_unwinder_add_reader(struct op_unwinder *unwinder,
					enum op_runtime_number runtime);
/* What runs a copy of the unwinder: a perf event, or a hook of one of two types (watcher.h). */
enum op_hook_kind { OP_HOOK_NONE, OP_HOOK_TRACEPOINT, OP_HOOK_KPROBE, OP_HOOK_KINDS };

/*
 * Loads a copy that uses the workspaces and the ring of `hooks`, and gives the descriptor of its
 * program, which the unwinder owns. No reader may have been added yet. It needs HAVE_BPF_UNWINDER.
 */
struct op_error *op_unwinder_add_hook(struct op_unwinder *unwinder, enum op_hook_kind hook,
				      const struct op_bpf *hooks, int *program);
/* These return the tables, which last as long as the unwinder. */
struct op_script_table *op_unwinder_scripts(struct op_unwinder *unwinder);
struct op_rule_table *op_unwinder_table(struct op_unwinder *unwinder);
