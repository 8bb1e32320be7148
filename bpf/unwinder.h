/*
 * Loads the BPF unwinder (programs/unwind.c), and writes its table of rules. It needs Linux 6.1
 * with BTF. One thread writes the table, and any thread may read the totals.
 */
#pragma once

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
/* Loads a runtime's reader, unless it is loaded. This takes a while. One thread at a time may call
 * it. */
struct op_error *op_unwinder_add_reader(struct op_unwinder *unwinder,
					enum op_runtime_number runtime);
/* These return the tables, which last as long as the unwinder. */
struct op_script_table *op_unwinder_scripts(struct op_unwinder *unwinder);
struct op_rule_table *op_unwinder_table(struct op_unwinder *unwinder);
