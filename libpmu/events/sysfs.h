/*
 * Events that the kernel describes in sysfs, written PMU/NAME/ or PMU/TERM=VALUE,.../. A term is a
 * named field of bits in the event's config. `pmus` is the directory that `op_sysfs_pmus` returns.
 * The look-ups report their results as `op_event_look_up` does.
 */
#pragma once

#include "libpmu/events/event.h"

struct op_error *op_sysfs_look_up(const char *pmus, struct op_event *event);
/* Looks a NAME up in every PMU. Of several that have it, the last in sorted order is chosen. */
struct op_error *op_sysfs_look_up_bare(const char *pmus, struct op_event *event);
/* Visits every PMU/NAME/. */
void op_sysfs_names(const char *pmus, op_event_visitor *visit, void *context);

/* Returns the directory's entry that is `name` in any letter case, or NULL. The caller frees it. */
char *op_find_entry(int dir, const char *path, const char *name);
