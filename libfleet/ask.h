/* A profile of the fleet. The server adds the samples up, and only the sums and their names are
 * fetched. */
#pragma once

#include "libpp/model/profile.h"

#define OP_FLEET_HAS_NO_CODE                                                                       \
	"the fleet's server has names only; pack a host's profile with oparchive, and read it "    \
	"with archive:DIR"

/* For `op_query.origin.load`. `query->origin.fleet_url` is the server's URL. */
struct op_error *op_fleet_load(struct op_profile *profile);
