/* Which of a profile's samples have no name, why, and what would name them. */
#pragma once

#include "libpp/model/profile.h"

/* The samples of one image that are unnamed for one reason, which is an enum op_unnamed. */
struct op_unnamed_image {
	uint32_t image, why;
	uint64_t samples;
};

struct op_unnamed_images {
	struct op_unnamed_image *at;
	size_t len, cap;
	uint64_t unnamed, samples; /* Their sum, and all the profile's samples. */
};

/* Lists them by the leaves of the stacks, those with the most samples first. The caller frees `at`.
 */
struct op_unnamed_images op_list_unnamed(const struct op_profile *profile);
/* Whether the image is a stripped binary, which a separate debug file would name. */
bool op_wants_debug_file(const struct op_profile *profile, const struct op_unnamed_image *unnamed);
void op_profile_explain_unnamed(struct op_profile *profile, const struct op_notes *notes);
/* Returns the percentage of samples that are unnamed. It needs at least OP_DEPTH_SYMBOLS. */
double op_profile_unnamed_percent(const struct op_profile *profile);
