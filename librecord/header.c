#include "librecord/header.h"

void op_header_set_events(struct op_header *header, const struct op_events *events)
{
	header->event_count = 0;
	OP_EACH (event, *events)
		header->events[header->event_count++] = (struct op_event_info){
			.name = event->name,
			.description = event->description,
			.stand_in = event->stand_in,
			.kind = event->kind,
			.unit = event->unit,
			.count = event->count,
			.period = event->kind == OP_EVENT_WAIT ? OP_OFF_CPU_PERIOD_NS
				  : event->attr.freq	       ? 0
							       : event->attr.sample_period,
			.frequency =
				event->count || op_counts_amounts(event->kind) ? 0 : event->rate,
			.unit_mask = event->unit_mask,
			.kernel = event->kernel,
			.user = event->user,
			.precise = event->attr.precise_ip,
		};
}

bool op_header_add_branches(struct op_header *header)
{
	if (header->event_count == OP_MOST_EVENTS)
		return false;
	header->events[header->event_count++] =
		(struct op_event_info){ OP_BRANCH_EVENT,
					"taken branches, at their targets",
					.kind = OP_EVENT_BRANCH,
					.unit = OP_UNIT_BRANCHES,
					.period = 1,
					.kernel = header->events->kernel,
					.user = header->events->user };
	return true;
}
