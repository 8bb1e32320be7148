/*
 * An archive is a directory tree that gives the same reports on any machine. It has two parts: the
 * selected samples, and the binaries and debug files that symbolize them.
 */
#pragma once

#include "libdb/segment/writer.h"
#include "libpp/model/profile.h"

/* The places in the kernel and its modules that the copied samples and stacks refer to. */
struct listed_places {
	OP_VEC(struct listed_place {
		uint64_t offset;
		const char *list; /* The kept name of the symbol list, which the profile has
				     interned. */
	}) all;
	struct op_index index;
};

/* Copies the samples that a profile selects, with their windows, while it loads. See samples.c. */
struct sample_copier {
	const struct op_session *to; /* The archive's session directory. */
	const struct op_spec *spec;  /* The terms, which also select processes. */
	bool keeps_command_lines;
	struct op_error *failure; /* The first error in writing, or NULL. The caller owns it. */
	const char *left_out;	  /* What the session holds that an archive cannot, or NULL. */

	struct listed_places places;

	/* The selected groups of the segment that is being read. */
	OP_VEC(struct copied_group) groups;
};

/* Returns the callbacks to set as the query's `tap`. They borrow the copier. */
struct op_tap sample_copier_tap(struct sample_copier *copier);
void sample_copier_deinit(struct sample_copier *copier);

/*
 * Copies the files that the profile's images need into the archive at `top`. If `top` is NULL, it
 * only prints their paths, and those of the sets of samples. With `names_only`, symbol lists are
 * cut down to `places`. See files.c.
 */
struct op_error *copy_files(struct op_profile *profile, const char *top, bool names_only,
			    const struct listed_places *places);
