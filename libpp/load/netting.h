/* Subtracts the memory that was given back from the growth of the same code. */
#pragma once

#include "libpp/model/profile.h"

/*
 * Leaves no row that is given back. Each cancels growth in its own interval, and then in earlier
 * ones. What is left over had grown before the period, and is dropped. The profile must have been
 * symbolized, if it is going to be.
 */
void op_net_memory(struct op_profile *profile);
