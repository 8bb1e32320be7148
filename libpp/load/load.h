/* Loading answers a query with a profile: it reads the stored samples, sums them and names them. */
#pragma once

#include "libpp/model/profile.h"

/*
 * Loads the profile that `query` asks for, after asking a running daemon to flush its samples. The
 * caller frees the profile with `op_profile_free`, and keeps `query` alive until then. If the query
 * selects no sample, the error says why.
 */
struct op_error *op_profile_load(const struct op_query *query, struct op_profile **out);

/* The times of a query, in nanoseconds since the epoch. */
struct op_extent_in_time {
	struct op_time_range asked; /* An absent bound is 0 or UINT64_MAX. */
	struct op_time_range stored;
	double samples_a_second; /* The mean of all that is stored. */
};

/* Finds the times without reading any samples, after asking a running daemon to flush. */
struct op_error *op_query_extent(const struct op_query *query, struct op_extent_in_time *extent);

/*
 * Returns the session directory to read when the user names none, as a static string. The choice is
 * ./opscope_data if it exists. Otherwise it is the directory of the daemon that opctl starts,
 * unless that has no samples for `spec` and the service's history directory exists.
 */
const char *op_default_session_dir(const struct op_spec *spec);
