/*
 * Converts format 1 to the current model as it is read. Nothing else knows how the two differ.
 *
 * Format 1 had no labels for waits, data addresses and cut stacks. It stored each as a frame in a
 * made-up image, with the value packed into the offset. It also had no kinds of event.
 */
#pragma once

#include "libdb/format/model.h"
#include "libdb/format/trace.h"

/*
 * Sets an event's kind and unit from its name and the name of its unit. Format 1 and the fleet's
 * schema 1 store nothing else, so this is the only code that recognises an event by its name.
 */
void op_format1_type_event(struct op_event_info *event, const char *unit);
/* Decodes an entry of the table of contexts. Returns false if the entry is damaged. */
bool op_format1_take_context(struct op_cursor in, struct op_context *context);
/*
 * Whether a format 1 segment stores labels as nodes, so that even a reader of flat rows must decode
 * the nodes.
 */
bool op_format1_needs_nodes(const struct op_header *header);

/* The state of the conversion of one segment. */
struct op_format1;

/*
 * Takes the made-up frames out of the segment's tables, which the result borrows. `has_nodes` says
 * whether the nodes were decoded. The caller owns the result, which is NULL if the segment's rows
 * need no conversion.
 */
struct op_format1 *op_format1_convert_tables(struct op_tables *tables, bool has_nodes);
void op_format1_free(struct op_format1 *conversion); /* Accepts NULL. */

/*
 * Converts the group's `rows` in place, and visits them in order as one or more groups of the
 * current model. The contexts that those groups need are added to the tables.
 */
void op_format1_convert_group(struct op_format1 *conversion, const struct op_group *group,
			      struct op_row *rows,
			      void (*visit)(void *state, const struct op_group *group),
			      void *state);
/* Moves the reason why a trace event's stack was cut from the stack's root into `event->cut`. */
void op_format1_convert_event(const struct op_format1 *conversion, struct op_trace_event *event);
