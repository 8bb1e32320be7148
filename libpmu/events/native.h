/*
 * Native events are those that the CPU's vendor names, such as INST_RETIRED:ANY_P. libpfm4 has the
 * tables, and is not thread-safe.
 */
#pragma once

#include "libpmu/events/event.h"

/*
 * Reports its result as `op_event_look_up` does. The error's errnum is ENODATA if the event's unit
 * mask is missing or unknown.
 */
struct op_error *op_native_look_up(struct op_event *event);
/* Returns the vendor's number for an event whose look-up failed with ENODATA. */
uint64_t op_native_code(const char *name);
/* Visits each of this CPU's events, and then its unit masks, as EVENT:MASK. */
void op_native_names(op_event_visitor *visit, void *context);

/* A model of CPU, as libpfm4 knows it. The strings are static. */
struct op_native_cpu {
	const char *name, *description; /* Both are "generic" if the model is not known. */
	unsigned counters;		/* How many general-purpose counters the model has. */
};

/* Returns this machine's model, or the one that `op_native_pretend` chose. */
struct op_native_cpu op_native_cpu(void);
/* Adds the name of every model of this architecture that libpfm4 knows. */
void op_native_cpu_types(struct op_list *names);
/*
 * Makes libpfm4 describe another model, such as "skx" or "i386/skylake", for the whole process from
 * now on. It restarts libpfm4, so no other call into that library may be in progress.
 */
struct op_error *op_native_pretend(const char *cpu_type);
