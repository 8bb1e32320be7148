/* Internal to libfleet: loads the machine's metrics of each host, which the server sums. */
#pragma once

#include "libfleet/names.h"
#include "libfleet/sql_filter.h"

/*
 * Fills in `profile->history.hosts`. With a timeline, `step` is the SQL for a window's step, and
 * `steps` has the step of each interval.
 */
struct op_error *op_hosts_load(struct op_profile *profile, struct op_server *server,
			       const struct op_sql_filter *filter, const char *step,
			       const struct op_ids *steps);
/*
 * Names the selected hosts that sent samples but are not in the result of `subquery`. The caller
 * frees `*text`, which is NULL if there are none.
 */
struct op_error *op_hosts_outside(struct op_server *server, const struct op_sql_filter *filter,
				  const char *subquery, char **text);
