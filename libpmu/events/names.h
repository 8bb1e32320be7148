/*
 * Finds what an event's name means. The sources are tried in this order: off-cpu, the aliases in
 * events/aliases.txt, the kernel's generic events (such as cycles), raw codes (rNNNN), PMU/.../ in
 * sysfs, tracepoints, the CPU vendor's names, and sysfs events that are given without their PMU.
 *
 * The meaning of a preset, such as PAPI_TOT_INS, depends on which events open here, so presets are
 * looked up one layer higher, by `op_event_or_preset_look_up` in counting/plan.h.
 */
#pragma once

#include "libpmu/events/event.h"

/*
 * Sets the event's `attr`, proper name and `description`. An unknown name is no error, and leaves
 * `description` NULL. A known name that is wrongly used, as with a bad unit mask, is an error.
 */
struct op_error *op_event_look_up(struct op_event *event);
/* Returns the error for an unknown name, which suggests the three nearest names. */
struct op_error *op_explain_unknown_event(const char *name);
/* Visits every name, whether or not the event opens here. */
void op_event_names(op_event_visitor *visit, void *context);
/* Returns the name of a generic hardware, cache or software event, or NULL. The caller frees it. */
char *op_generic_event_name(uint32_t type, uint64_t config);
/* Does the look-up if the event is memory, io, sync or wait, and otherwise returns false. */
bool op_resource_look_up(struct op_event *event);
