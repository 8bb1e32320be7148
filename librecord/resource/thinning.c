#include "librecord/resource/thinning.h"

#include "libutil/clock.h"
#include "libutil/map.h"

#define OLD_NS (10 * OP_MINUTE)

static uint64_t weight_of(const struct op_swept *wait)
{
	return wait->head.weight + wait->head.second_weight;
}

/* The threads of a pool are one group, and one that has just got stuck is in another. */
static uint64_t group_of(const struct op_swept *wait)
{
	return (uint64_t)wait->head.pid << 16 | (uint64_t)wait->head.reason << 8 |
	       (uint64_t)__builtin_clzll(wait->age_ns | 1);
}

/* The waits that are least likely to be news compete only with each other. */
enum { IDLE, TIMED, PARKED, OTHER, OLD = 4 };

static uint64_t class_of(const struct op_swept *wait)
{
	unsigned reason = wait->head.reason;

	if (reason == OP_REASON_IDLE)
		return IDLE;
	return (wait->age_ns > OLD_NS ? OLD : 0) + (reason == OP_REASON_TIMER ? TIMED
						    : reason == OP_PARKED     ? PARKED
									      : OTHER);
}

static int by_class_and_group(const void *a, const void *b)
{
	const struct op_swept *first = *(void *const *)a, *second = *(void *const *)b;

	return class_of(first) != class_of(second) ? OP_COMPARE(class_of(first), class_of(second))
						   : OP_COMPARE(group_of(first), group_of(second));
}

/* Keeps about `most` of the waits, each with a chance in proportion to its weight. */
static void thin(struct op_swept **waits, size_t count, uint64_t most, uint64_t random)
{
	uint64_t total = 0, left = 0;

	for (size_t i = 0; i < count; i++) {
		total += weight_of(waits[i]);
		left += weight_of(waits[i]) != 0;
	}
	uint64_t period = total / most + 1, position = random % period;

	for (size_t i = 0; left > most && i < count; i++) {
		struct op_resource_head *head = &waits[i]->head;
		uint64_t weight = weight_of(waits[i]);

		if (!weight || weight >= period)
			continue;
		position += weight;
		uint64_t raised = position >= period ? period : 0;

		position -= raised;
		head->weight = (uint64_t)((__uint128_t)head->weight * raised / weight);
		head->second_weight = raised - head->weight;
	}
}

void op_thin_waits(struct op_swept **waits, size_t count, uint64_t rate, uint64_t seed)
{
	if (count)
		qsort(waits, count, sizeof(void *), by_class_and_group);
	for (size_t i = 0, group = 0, class = 0; i < count; i++) {
		bool ends_class = i + 1 == count || class_of(waits[i + 1]) != class_of(waits[i]);
		uint64_t divisor = class_of(waits[i]) == IDLE || class_of(waits[i]) >= OLD ? 8
				   : class_of(waits[i]) == TIMED			   ? 4
											   : 1;

		if (ends_class || group_of(waits[i + 1]) != group_of(waits[i])) {
			thin(waits + group, i + 1 - group, rate / 16 + 1, op_mix(seed, i));
			group = i + 1;
		}
		if (ends_class) {
			thin(waits + class, i + 1 - class, rate / divisor + 1, op_mix(~seed, i));
			class = i + 1;
		}
	}
}
