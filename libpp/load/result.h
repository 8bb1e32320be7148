/* Internal to libpp. It explains a profile that lacks what its query asked for. */
#pragma once

#include "libpp/load/period.h"
#include "libpp/query/select.h"

/*
 * Fails, and says why, unless the profile holds what the query needs. `holdings` and `period` tell
 * what was seen and refused while it was loaded.
 */
struct op_error *op_check_result(struct op_profile *profile, struct op_holdings *holdings,
				 struct op_period *period);
/* Fails if the events that were asked for are resources, of which there was none to record. */
struct op_error *op_explain_no_amounts(const struct op_profile *profile);
