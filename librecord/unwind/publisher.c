#include "librecord/unwind/publisher.h"

#include "librecord/unwind/unwind.h"

/* The most that a span and its rules can take. */
#define MOST_WORDS (OP_RULE_SPAN * (sizeof(struct op_rule) / 8 + 2))

static void start_again(struct op_publisher *publisher)
{
	struct op_rule_table *table = publisher->table;

	/* A walk that begins between the two changes may still find an old span. */
	__atomic_add_fetch(&table->generation, 1, __ATOMIC_SEQ_CST);
	memset(table->index, 0, sizeof table->index);
	__atomic_add_fetch(&table->generation, 1, __ATOMIC_SEQ_CST);
	publisher->used = 0;
	publisher->positions.len = 0;
}

/* Returns the position of the copy, which is never 0. */
static uint32_t append(struct op_publisher *publisher, const void *bytes, size_t size)
{
	uint32_t position = publisher->used + 1;

	memcpy(&publisher->table->pool[position], bytes, size);
	publisher->used += (uint32_t)(size + 7) / 8;
	return position;
}

static uint32_t position_of(struct op_publisher *publisher, struct op_rule *rules, size_t number)
{
	struct op_rule *rule = &rules[number];

	OP_EXTEND(publisher->positions, number + 1);
	if (!publisher->positions.at[number]) {
		op_rule_prepare(rule, publisher->arch);
		publisher->positions.at[number] = append(
			publisher, rule,
			offsetof(struct op_rule, saved) + rule->saved_count * sizeof *rule->saved);
	}
	return publisher->positions.at[number];
}

void op_publish(struct op_publisher *publisher, uint64_t key, const struct op_rule_row *rows,
		size_t count, struct op_rule *rules)
{
	struct {
		uint64_t key;
		uint32_t count, rows[OP_RULE_SPAN];
	} span;

	if (!publisher->table || !count || count >= OP_RULE_SPAN || rows->start % OP_RULE_SPAN ||
	    op_table_find(publisher->table, key))
		return;
	if (publisher->used + MOST_WORDS >= OP_POOL_WORDS)
		start_again(publisher);
	span.key = key;
	span.count = 0;
	for (size_t i = 0; i < count; i++)
		if (!i || rows[i].rule != rows[i - 1].rule)
			span.rows[span.count++] = (uint32_t)(rows[i].start % OP_RULE_SPAN)
							  << OP_POOL_BITS |
						  position_of(publisher, rules, rows[i].rule);
	uint32_t position =
		append(publisher, &span, sizeof span.key + (1 + span.count) * sizeof *span.rows);
	uint32_t *slots = &publisher->table->index[op_first_slot(key)], *oldest = slots;

	for (size_t way = 1; way < OP_INDEX_WAYS; way++)
		if (slots[way] % OP_POOL_WORDS < *oldest % OP_POOL_WORDS)
			oldest = &slots[way];
	__atomic_store_n(oldest, op_index_entry(key, position), __ATOMIC_RELEASE);
}
