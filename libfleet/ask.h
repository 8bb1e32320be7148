/*
 * Loads a profile of the fleet, which is all the hosts that push to one ClickHouse server. The
 * server adds the samples up, and only the sums and their names are fetched.
 */
#pragma once

#include "libpp/model/profile.h"

/*
 * Fills a profile from the server at `profile->query->origin.fleet_url`. Use it as a query's
 * `origin.load`.
 */
struct op_error *op_fleet_load(struct op_profile *profile);
