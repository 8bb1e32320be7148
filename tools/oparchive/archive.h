/*
 * An archive is a directory tree that gives the same reports on any machine. It has two parts: the
 * selected samples, and the binaries and debug files that symbolize them.
 */
#pragma once

#include "libdb/segment/writer.h"
#include "libpp/model/profile.h"

/*
 * A names-only archive has excerpts of the symbol lists of the kernel and its modules. They have
 * names of their own, so that none is taken for a whole list or for another archive's excerpt.
 */
struct excerpts {
	uint64_t salt; /* It is random, and part of each name. */
	struct op_strings names;
	/* The places that the copied samples and stacks refer to. */
	OP_VEC(struct listed_place {
		uint64_t offset;
		const char *excerpt; /* It is in `names`. */
	}) places;
	struct op_index index;
};

/* Returns the interned name of the excerpt of an image's list, or NULL if it has no list. */
const char *excerpt_name(struct excerpts *excerpts, const struct op_image_info *image);
/* Notes that an offset in the image needs a name. The image may be NULL, or of any kind. */
void excerpts_add(struct excerpts *excerpts, const struct op_image_info *image, uint64_t offset);
/* Appends the excerpt of the image's list to `text`. */
struct op_error *excerpt_make(struct excerpts *excerpts, const struct op_profile_image *image,
			      struct op_buffer *text);
void excerpts_deinit(struct excerpts *excerpts);

/* Copies the samples that a profile selects, with their windows, while it loads. See samples.c. */
struct sample_copier {
	const struct op_session *to; /* The archive's session directory. */
	const struct op_spec *spec;  /* The terms, which also select processes. */
	bool keeps_command_lines;
	struct excerpts *excerpts; /* It is NULL unless the archive has only names. */
	struct op_error *failure;  /* The first error in writing, or NULL. The caller owns it. */
	const char *left_out;	   /* What the session holds that an archive cannot, or NULL. */

	/* The selected groups of the segment that is being read. */
	OP_VEC(struct copied_group) groups;
};

/* Returns the callbacks to set as the query's `tap`. They borrow the copier. */
struct op_tap sample_copier_tap(struct sample_copier *copier);

/*
 * Copies the files that the profile's images need into the archive at `top`. If `top` is NULL, it
 * only prints their paths, and those of the sets of samples. With `excerpts`, it takes only names.
 * See files.c.
 */
struct op_error *copy_files(struct op_profile *profile, const char *top, struct excerpts *excerpts);
