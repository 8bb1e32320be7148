/* Tracepoints are the kernel's static trace events. tracefs lists them, as SYSTEM:EVENT. */
#pragma once

#include "libpmu/events/event.h"

/* Opens tracefs's directory of events, or returns -1. The caller closes it. */
int op_open_tracepoints(void);
/* Reports its result as `op_event_look_up` does. Without access to tracefs, no name is known. */
struct op_error *op_tracepoint_look_up(struct op_event *event);
/* Visits every tracepoint, in sorted order. */
void op_tracepoint_names(op_event_visitor *visit, void *context);
