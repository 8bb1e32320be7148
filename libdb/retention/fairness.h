/*
 * Internal to libdb: keeps one user's binaries and JIT code from pushing out the others' history.
 * Each index and JIT log is charged to the user who owned its original. Anyone may fill room that
 * is free. But when room is short, and names take more than their share, the user with the most
 * pays before any sample does.
 */
#pragma once

#include "libdb/retention/census.h"

/*
 * If the users other than root exceed their share, adds to `how->barred` each of them who holds
 * more than an equal part of it. The bytes that `how` wants count as held.
 */
void op_fairness_bar(const struct op_census *census, struct op_tidying *how);
/* Removes the paying users' oldest names, until the census's total is at `goal` or none pays. */
void op_fairness_enforce(struct op_census *census, const struct op_tidying *how, uint64_t goal);
