/* gprof's gmon.out, version 1, for one image. Its "calls" are samples. */
#pragma once

#include "libpp/model/profile.h"

/*
 * `profile` needs OP_DEPTH_STACKS. Functions below `threshold` percent of the image are left out.
 */
struct op_error *op_make_gmon(struct op_profile *profile, uint32_t image, double threshold,
			      struct op_buffer *out);
