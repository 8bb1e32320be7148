/* The two halves of an archive: the selected samples, and the files that name them. */
#pragma once

#include "libdb/segment/writer.h"
#include "libpp/model/profile.h"

/* In samples.c: writes what a profile selects, as it is loaded, with its windows. */
struct sample_copier {
	const struct op_session *to;
	struct op_error *failure;
	const char *left_out; /* What the session holds that an archive cannot, or NULL. */

	/* The segment being read. */
	OP_VEC(struct copied_group) groups;
};

struct op_tap sample_copier_tap(struct sample_copier *copier);

/* In files.c. With no `top`, it only prints the files' paths. */
struct op_error *copy_files(struct op_profile *profile, const char *top);
