#include "libdb/retention/pooling.h"

#include "libdb/format/metric_blocks.h"

enum { CPU, IO, MEMORY, RESOURCES };

struct use {
	double of[RESOURCES];
};

/* Returns what each process used, and after them the total. The caller frees the array. */
static struct use *weigh(const struct op_segment *segment)
{
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_METRIC_WALK struct op_metric_walk walk = { segment, 1U << OP_OF_PROCESS,
							   .strings = &strings };
	size_t count = segment->tables.processes.len;
	struct use *uses = op_alloc(count + 1, sizeof *uses);

	while (op_metric_walk_next(&walk))
		OP_EACH (subject, walk.metrics.subjects) {
			const struct op_value *values = op_values_of(&walk.metrics, subject);

			if (subject->key.number >= count)
				continue;
			double *use = uses[subject->key.number].of;

			use[CPU] += (double)values[OP_PROCESS_CPU].value;
			use[IO] += (double)(values[OP_PROCESS_READ].value +
					    values[OP_PROCESS_WRITTEN].value);
			use[MEMORY] = OP_MAX(use[MEMORY], (double)values[OP_PROCESS_RESIDENT].most);
		}
	for (size_t i = 0; i < count; i++)
		for (size_t resource = 0; resource < RESOURCES; resource++)
			uses[count].of[resource] += uses[i].of[resource];
	return uses;
}

static bool is_light(const struct use *use, const struct use *total)
{
	for (size_t resource = 0; resource < RESOURCES; resource++)
		if (use->of[resource] > OP_LIGHT_SHARE * total->of[resource])
			return false;
	return true;
}

bool *op_choose_pooled(const struct op_segment *segment)
{
	const struct op_process_info *processes = segment->tables.processes.at;
	size_t count = segment->tables.processes.len;
	OP_AUTO_FREE struct use *uses = weigh(segment);
	OP_AUTO_FREE size_t *first_member = op_alloc(count, sizeof *first_member);
	OP_AUTO_FREE OP_VEC(struct op_process_info) pools = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	bool *is_pooled = op_alloc(count, sizeof *is_pooled);

	for (size_t i = 0; i < count; i++) {
		if (processes[i].pid && !is_light(&uses[i], &uses[count]))
			continue;
		struct op_process_info pool = op_pool_of(processes[i]);
		size_t known = pools.len, number = OP_INTERN(index, pools, &pool, sizeof pool);

		if (number == known)
			first_member[number] = i;
		else
			is_pooled[i] = is_pooled[first_member[number]] = true;
	}
	return is_pooled;
}
