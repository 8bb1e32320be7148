/* Internal to libpmu: the places where an event's name can be looked up. */
#pragma once

#include "libpmu/event.h"

#define OP_SYSFS_PMUS "/sys/bus/event_source/devices"

/* A look-up that finds the name sets the event's `attr` and calls this. */
void op_event_found(struct op_event *event, const char *proper_name, const char *description);
/* Leaves `description` NULL if the name is not known; fails if it is known but wrongly used. */
struct op_error *op_event_look_up(struct op_event *event);
/* Visits every name, whether or not the event opens here. */
void op_event_names(op_event_visitor *visit, void *context);
/* The name of a hardware, cache or software event, or NULL. The caller frees it. */
char *op_generic_event_name(uint32_t type, uint64_t config);

struct op_error *op_sysfs_look_up(const char *pmus, struct op_event *event);
void op_sysfs_names(const char *pmus, op_event_visitor *visit, void *context);
struct op_error *op_tracepoint_look_up(struct op_event *event);
void op_tracepoint_names(op_event_visitor *visit, void *context);
struct op_error *op_native_look_up(struct op_event *event);
void op_native_names(op_event_visitor *visit, void *context);
/* The entry of a directory that equals `name` in any letter case, or NULL. The caller frees it. */
char *op_find_entry(int dir, const char *path, const char *name);
