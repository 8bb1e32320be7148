/*
 * Internal to libfleet: turns a query's selection of hosts, time and cgroups into SQL conditions. A
 * batch is one host's windows in one slot of five minutes (server.h).
 */
#pragma once

#include "libfleet/server.h"
#include "libpp/model/profile.h"

struct op_sql_filter {
	/* Unless it is 0, the period ends no later than now, and by default is this long. The
	 * caller sets it. */
	uint64_t usual_ns;
	uint64_t since_ns, until_ns; /* The selected period, on the wall clock. */
	/* A condition on `batches`: the batch is selected, and is neither a repeat nor replaced. */
	char *batches;
	char *rows;    /* A condition on a table of sums, for the days and the cgroups. */
	char *windows; /* A condition on `metrics`: the window is in the period, and its batch
			  counts. */
	char *hosts;   /* A condition on the columns `host` and `labels`. */
	char *amounts; /* A condition on that table for the selected resources; NULL if there are
			  none. */
	bool needs_samples; /* Other events than resources are selected. */
};

bool op_fleet_takes_event(const struct op_query *query, const struct op_event_info *event);

/*
 * Fills a zeroed structure. It asks the server about any bookmarks and cgroups that the query
 * names. The caller must deinitialise the structure, even on failure.
 */
struct op_error *op_sql_filter_init(struct op_sql_filter *filter, struct op_server *server,
				    const struct op_query *query);
void op_sql_filter_deinit(struct op_sql_filter *filter);
/*
 * Returns a condition that a window overlaps the period. `start` and `length` are SQL expressions.
 * The caller frees the result.
 */
char *op_sql_filter_overlaps(const struct op_sql_filter *filter, const char *start,
			     const char *length);
