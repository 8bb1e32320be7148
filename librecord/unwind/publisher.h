/*
 * The publisher writes unwind rules into the BPF unwinder's table (bpf/programs/rule_table.h). The
 * table is a cache: whatever drops out of it is missed, and published again. Not thread-safe.
 */
#pragma once

#include "bpf/programs/rule_table.h"
#include "librecord/unwind/rule.h"

/* One row of a span. */
struct op_rule_row {
	/* Where in the span the rule starts to apply, and OP_ROW_STARTS_FUNCTION. */
	uint16_t start;
	uint16_t rule; /* Its number among the distinct rules. */
};

/* Zero it, and set the first two members, which are borrowed. */
struct op_publisher {
	struct op_rule_table *table; /* It is NULL if there is no BPF unwinder. */
	const struct op_arch *arch;

	uint32_t used; /* The words of the pool. */
	/* Each rule's position in the pool, or 0. The owner clears it if it renumbers the rules. */
	OP_VEC(uint32_t) positions;
};

/* Adds a span, unless the table has its key. */
void op_publish(struct op_publisher *publisher, uint64_t key, const struct op_rule_row *rows,
		size_t count, struct op_rule *rules);
