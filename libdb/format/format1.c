#include "libdb/format/format1.h"

void op_format1_type_event(struct op_event_info *event, const char *unit)
{
	event->unit = OP_UNIT_EVENTS;
	for (enum op_unit known = 0; known < OP_UNITS; known++)
		if (!strcmp(unit, op_unit_name(known)))
			event->unit = known;
	event->kind = !strcmp(event->name, OP_OFF_CPU)	      ? OP_EVENT_WAIT
		      : !strcmp(event->name, OP_BRANCH_EVENT) ? OP_EVENT_BRANCH
		      : !strcmp(event->name, OP_TRACE_EVENT)  ? OP_EVENT_TRACE
							      : op_kind_of_sampled(event->unit);
}
