/* Describes the events of a recording in the header that each of its segments gets. */
#pragma once

#include "libdb/format/model.h"
#include "libpmu/sampling/sampler.h"

/*
 * Adds the event that counts branch records. Call it after the other events have been set. Returns
 * false if the header has no room.
 */
bool op_header_add_branches(struct op_header *header);
/* Describes prepared events in a header, which then borrows their strings. */
void op_header_set_events(struct op_header *header, const struct op_events *events);
