#include "libpp/load/asides.h"

/* The growth of the processes of one program and name, which may be below zero. */
struct op_measured {
	uint64_t key;
	int64_t bytes;
};

static void add_measured(struct op_aside_sums *sums, const struct op_tables *tables,
			 const struct op_context *labels, uint64_t bytes)
{
	const struct op_process_info *process = op_process_at(tables, labels->process - 1);
	const char *path = tables->images.at[labels->application].path;
	struct op_measured key = { op_mix(op_hash_bytes(path, strlen(path)),
					  op_hash_bytes(process->name, strlen(process->name))),
				   0 };
	uint32_t number = OP_INTERN(sums->index, sums->processes, &key, sizeof key.key);

	sums->processes.at[number].bytes +=
		labels->is_given_back ? -(int64_t)bytes : (int64_t)bytes;
}

static bool selects_kind(const struct op_filter *filter, const struct op_header *header,
			 enum op_event_kind kind)
{
	return op_header_has_kind(header, kind) &&
	       !filter->events_refused[op_header_find_kind(header, kind)];
}

bool op_take_aside(struct op_aside_sums *sums, struct op_filter *filter,
		   const struct op_segment *segment, const struct op_group *group)
{
	const struct op_context *labels = &segment->tables.contexts.at[group->context];
	const struct op_event_info *event = &segment->header.events[labels->event];
	struct op_asides *asides = &filter->profile->asides;
	bool is_total = labels->reason == OP_REASON_TOTAL;
	bool is_left_out = labels->reason == OP_REASON_IDLE &&
			   !filter->profile->query->select.spec.terms[OP_TAG_REASON].text;

	if (!is_total && !is_left_out && event->kind != OP_EVENT_SYNC)
		return false;
	struct op_code_id application = op_native_code_id(labels->application);
	op_term_set refused =
		op_filter_refusals(filter, segment, group->context, application, application);
	uint64_t samples = 0;

	if (event->kind == OP_EVENT_SYNC && selects_kind(filter, &segment->header, OP_EVENT_IO))
		refused &= ~(1U << OP_TAG_EVENT);
	for (size_t i = 0; !refused && i < group->row_count; i++)
		samples += group->rows[i].samples;
	if (is_left_out)
		asides->idle_ns += samples * event->period;
	else if (event->kind == OP_EVENT_SYNC && is_total)
		asides->syncs += samples;
	else if (event->kind == OP_EVENT_SYNC)
		asides->sync_ns += samples * event->period;
	else if (samples)
		add_measured(sums, &segment->tables, labels, samples);
	return is_total || is_left_out;
}

void op_asides_finish(const struct op_aside_sums *sums, struct op_profile *profile)
{
	OP_EACH (process, sums->processes)
		profile->asides.measured_bytes += (uint64_t)OP_MAX(process->bytes, 0);
}

void op_aside_sums_deinit(struct op_aside_sums *sums)
{
	free(sums->processes.at);
	free(sums->index.slots);
}
