/* The places where an event's name can be looked up. */
#pragma once

#include "libpmu/events/event.h"

/* A look-up that finds the name sets the event's `attr` and calls this. */
void op_event_found(struct op_event *event, const char *proper_name, const char *description);
/* Leaves `description` NULL if the name is not known; fails if it is known but wrongly used. */
struct op_error *op_event_look_up(struct op_event *event);
struct op_error *op_explain_unknown_event(const char *name); /* With the nearest names. */
/* Visits every name, whether or not the event opens here. */
void op_event_names(op_event_visitor *visit, void *context);
/* The name of a hardware, cache or software event, or NULL. The caller frees it. */
char *op_generic_event_name(uint32_t type, uint64_t config);

struct op_error *op_sysfs_look_up(const char *pmus, struct op_event *event);
/* The NAME of PMU/NAME/, in the first PMU that has it. */
struct op_error *op_sysfs_look_up_bare(const char *pmus, struct op_event *event);
void op_sysfs_names(const char *pmus, op_event_visitor *visit, void *context);
int op_open_tracepoints(void); /* tracefs's directory of events, or -1. */
struct op_error *op_tracepoint_look_up(struct op_event *event);
void op_tracepoint_names(op_event_visitor *visit, void *context);
struct op_error *op_native_look_up(struct op_event *event);
/* The event's number, for one whose look-up failed with ENODATA because it needs a mask. */
uint64_t op_native_code(const char *name);
/* What libpfm4 takes this CPU for; "generic" if it does not know it. */
struct op_native_cpu {
	const char *name, *description;
	unsigned counters;
};
struct op_native_cpu op_native_cpu(void);
void op_native_cpu_types(struct op_list *names); /* All that it knows, of this architecture. */
/* Has libpfm4 describe another CPU, such as "skx" or "i386/skylake". It must not be in use.
 * Like libpfm4's own state, this holds for the whole process from then on. */
struct op_error *op_native_pretend(const char *cpu_type);
void op_native_names(op_event_visitor *visit, void *context);
/* The entry of a directory that equals `name` in any letter case, or NULL. The caller frees it. */
char *op_find_entry(int dir, const char *path, const char *name);
