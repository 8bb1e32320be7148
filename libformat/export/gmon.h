/* Exports one image as gprof's gmon.out, version 1. What gprof shows as calls are samples. */
#pragma once

#include "libpp/model/profile.h"

/*
 * Appends the file's bytes to `out`. The profile needs OP_DEPTH_STACKS. The histogram leaves out
 * functions with less than `threshold` percent of the samples; it is an error if none is left.
 */
struct op_error *op_make_gmon(struct op_profile *profile, uint32_t image, double threshold,
			      struct op_buffer *out);
