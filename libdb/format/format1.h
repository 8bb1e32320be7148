/* Converts what was stored in format 1. */
#pragma once

#include "libdb/format/event.h"

/*
 * Sets an event's kind and unit from its name and the name of its unit. Format 1 and the fleet's
 * schema 1 store nothing else, so this is the only code that recognises an event by its name.
 */
void op_format1_type_event(struct op_event_info *event, const char *unit);
