#include "librecord/source/perf_fixups.h"

/*
 * A sample that reads a group stands for one sample of each member. Each is weighted by how much
 * that member has counted since the previous sample.
 */
static void split_group(struct op_perf_fixups *fixups, const struct op_perf_header *header,
			const struct op_record *record, const struct op_sink *sink)
{
	uint64_t format = record->layout->read_format;
	struct op_cursor in = record->sample.counts;
	struct op_record member = *record;

	while (in.left) {
		uint64_t count = op_take_u64(&in), id = op_take_u64(&in);
		const struct op_perf_event *event = op_map_get(&header->event_by_id, id);

		op_take(&in, format & OP_FORMAT_LOST ? 8 : 0);
		if (!event || event->is_dummy)
			continue;
		if (!op_map_get(&fixups->last_counts, id))
			op_map_put(&fixups->last_counts, id, OP_NEW(uint64_t));
		uint64_t *last = op_map_get(&fixups->last_counts, id);
		struct op_layout layout = *record->layout;

		layout.event = event->layout.event;
		member.layout = &layout;
		member.sample.weight = count > *last ? count - *last : 0;
		*last = count;
		if (member.sample.weight)
			sink->record(sink->context, &member);
	}
}

void op_perf_fixups_pass(struct op_perf_fixups *fixups, const struct op_perf_header *header,
			 const struct op_record *record, const struct op_sink *sink)
{
	const uint64_t reads_group = PERF_FORMAT_GROUP | PERF_FORMAT_ID;

	if (record->type == PERF_RECORD_SAMPLE && record->sample.counts.left &&
	    (record->layout->read_format & reads_group) == reads_group) {
		split_group(fixups, header, record, sink);
	} else if (record->type == PERF_RECORD_LOST_SAMPLES && !record->time_ns) {
		fixups->lost_in_summary += record->lost;
	} else {
		fixups->lost_in_rings += record->type == PERF_RECORD_LOST ? record->lost : 0;
		sink->record(sink->context, record);
	}
}

void op_perf_fixups_finish(const struct op_perf_fixups *fixups, const struct op_sink *sink)
{
	if (fixups->lost_in_summary > fixups->lost_in_rings)
		sink->loss(sink->context,
			   &(struct op_loss){ OP_LOST_SAMPLES, .count = fixups->lost_in_summary -
									fixups->lost_in_rings });
}

void op_perf_fixups_deinit(struct op_perf_fixups *fixups)
{
	op_map_destroy(&fixups->last_counts, free);
}
