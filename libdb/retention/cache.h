/*
 * Internal to libdb: evicts copies of binaries. They are a cache, which may fill only the room that
 * samples and names leave. Each call keeps the census up to date.
 */
#pragma once

#include "libdb/retention/census.h"

/*
 * Evicts the least useful copies until the rest take at most `most_bytes`, and then for the copy
 * that `how` wants, if that is worth more. Returns the room that is left for new copies.
 */
uint64_t op_cache_fit(struct op_census *census, struct op_tidying *how, uint64_t most_bytes);
/* Gives an index to each copy that has none. */
void op_cache_index_all(struct op_census *census, struct op_tidying *how);
