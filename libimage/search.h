/* Where to look for the files that an image's names, lines and code come from. */
#pragma once

#include "libdb/format/model.h"
#include "libutil/error.h"
#include "libutil/text.h"

/* Where to look for files. It is shared by the images of one session, and outlives them. */
struct op_search {
	int images_dir;			  /* may be -1 */
	const struct op_list *image_path; /* more directories; may be NULL */
	const char *root;		  /* a prefix for recorded paths; may be NULL */
	const struct op_notes *notes;

	/* Filled in on demand. */
	struct op_list kept_names, indexed_paths;
	bool has_kept_names, has_index;
	struct op_debuginfod *debuginfod;
};

void op_search_deinit(struct op_search *search);
