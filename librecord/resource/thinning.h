/* Chooses which of a sweep's waits get a stack, when there are too many for all to get one. */
#pragma once

#include "bpf/programs/resource_record.h"

#include <stddef.h>

/*
 * Leaves some of the weights 0, and raises the others so that each stays an unbiased estimate. It
 * reorders the array. `rate` is the recording's frequency, and `seed` should differ in every call.
 */
void op_thin_waits(struct op_swept **waits, size_t count, uint64_t rate, uint64_t seed);
