/*
 * Internal to libdb: keeps one user's binaries and JIT code from pushing out the others' history.
 * Each index and JIT log is charged to the user who owned its original. Anyone may fill room that
 * is free. But when room is short, and names take more than their share, the user with the most
 * pays before any sample does.
 */
#pragma once

#include "libdb/retention/census.h"

/*
 * Tells whether the user who pays is one other than root, and sets `*uid`. `wanted_bytes` more are
 * charged to the user `wanted_by`.
 */
bool op_fairness_find_payer(const struct op_census *census, const struct op_limits *limits,
			    uint32_t wanted_by, uint64_t wanted_bytes, uint32_t *uid);
/* Removes the paying users' oldest names, until the census's total is at `goal` or none pays. */
void op_fairness_enforce(struct op_census *census, const struct op_tidying *how, uint64_t goal);
