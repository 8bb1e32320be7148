/* A profile of the fleet. The server adds the samples up, and only the sums and their names are
 * fetched. */
#pragma once

#include "libpp/model/profile.h"

/* For `op_query.origin.load`. `query->origin.fleet_url` is the server's URL. */
struct op_error *op_fleet_load(struct op_profile *profile);
