#include "libdb/format/metrics.h"

void op_metrics_deinit(struct op_metrics *metrics)
{
	free(metrics->subjects.at);
	free(metrics->values.at);
	free(metrics->index.slots);
	*metrics = (struct op_metrics){ 0 };
}

void op_metrics_clear(struct op_metrics *metrics)
{
	metrics->measured_ns = metrics->subjects.len = metrics->values.len = metrics->merges = 0;
	op_index_clear(&metrics->index);
}

struct op_subject *op_metrics_append(struct op_metrics *metrics, struct op_subject_key key)
{
	OP_PUSH(metrics->subjects, { key, .first = (uint32_t)metrics->values.len });
	OP_EXTEND(metrics->values, metrics->values.len + op_subject_kinds[key.kind].metric_count);
	return &metrics->subjects.at[metrics->subjects.len - 1];
}

struct op_subject *op_metrics_subject(struct op_metrics *metrics, struct op_subject_key key)
{
	uint32_t number =
		op_index_find(&metrics->index, metrics->subjects.at, metrics->subjects.len,
			      sizeof *metrics->subjects.at, &key, sizeof key);

	return number < metrics->subjects.len ? &metrics->subjects.at[number]
					      : op_metrics_append(metrics, key);
}

const struct op_subject *op_metrics_find(const struct op_metrics *metrics,
					 struct op_subject_key key)
{
	uint32_t number = OP_LOOK_UP(metrics->index, metrics->subjects, &key, sizeof key);

	return number < metrics->subjects.len ? &metrics->subjects.at[number] : NULL;
}

void op_metrics_set(struct op_metrics *metrics, struct op_subject *subject, unsigned metric,
		    uint64_t value)
{
	bool is_counter = op_subject_kinds[subject->key.kind].metrics[metric].type == OP_COUNTER;

	subject->present |= 1ULL << metric;
	metrics->values.at[subject->first + metric] =
		(struct op_value){ value, is_counter ? 0 : value, is_counter ? 0 : value };
}

uint64_t op_peak_of(const struct op_value *counter, uint64_t measured_ns)
{
	double mean =
		(double)counter->value * OP_PEAK_SPAN_NS / (double)OP_MAX(measured_ns, OP_SECOND);

	return OP_MAX(counter->most, (uint64_t)OP_MIN(mean + 0.5, (double)INT64_MAX));
}

/*
 * Two subjects need not peak at the same moment. So the peak of their sum is the highest figure
 * that is certain to have been reached.
 */
static void join_value(enum op_metric_type type, struct op_value *sum, struct op_value more)
{
	if (type == OP_FACT) {
		*sum = more.value >= sum->value ? more : *sum;
		return;
	}
	sum->value += more.value;
	sum->most = OP_MAX(sum->most + more.least, more.most + sum->least);
	sum->least += more.least;
	if (type == OP_GAUGE)
		sum->most = OP_MAX(sum->most, sum->value);
}

void op_metrics_join(struct op_metrics *into, struct op_subject_key key,
		     const struct op_metrics *from, const struct op_subject *subject)
{
	const struct op_subject_kind_info *kind = &op_subject_kinds[key.kind];
	struct op_subject *sum = op_metrics_subject(into, key);
	struct op_value *sums = op_values_of(into, sum), *values = op_values_of(from, subject);

	if (!sum->present && subject->present)
		memcpy(sums, values, kind->metric_count * sizeof *sums);
	else
		for (uint64_t left = subject->present; left; left &= left - 1) {
			int metric = __builtin_ctzll(left);

			join_value(kind->metrics[metric].type, &sums[metric], values[metric]);
		}
	sum->present |= subject->present;
}

static void merge_subject(struct op_metrics *into, const struct op_metrics *from,
			  const struct op_subject *next)
{
	const struct op_metric_info *infos = op_subject_kinds[next->key.kind].metrics;
	struct op_subject *subject = op_metrics_subject(into, next->key);

	for (uint64_t left = next->present; left; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);
		const struct op_value *more = &from->values.at[next->first + metric];
		struct op_value *sum = &into->values.at[subject->first + metric];

		if (infos[metric].type != OP_COUNTER) {
			*sum = (struct op_value){ more->value,
						  op_subject_has(subject, metric)
							  ? OP_MIN(sum->least, more->least)
							  : more->least,
						  OP_MAX(sum->most, more->most) };
		} else if (more->value) {
			uint64_t peak = op_peak_of(more, from->measured_ns);

			sum->value += more->value;
			sum->most = OP_MAX(sum->most, peak);
		}
	}
	subject->present |= next->present;
	subject->merge = into->merges;
}

void op_metrics_merge(struct op_metrics *sum, const struct op_metrics *next)
{
	sum->measured_ns += next->measured_ns;
	sum->merges++;
	OP_EACH (subject, next->subjects)
		merge_subject(sum, next, subject);
}

void op_metrics_end_merging(struct op_metrics *sum)
{
	OP_EACH (subject, sum->subjects) {
		if (subject->key.kind != OP_OF_PROCESS || subject->merge == sum->merges)
			continue;
		struct op_value *values = op_values_of(sum, subject);

		for (unsigned metric = 0; metric < OP_PROCESS_METRICS; metric++)
			if (op_subject_kinds[OP_OF_PROCESS].metrics[metric].type == OP_GAUGE)
				values[metric].value = values[metric].least = 0;
	}
}
