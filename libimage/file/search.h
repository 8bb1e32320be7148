/* Where to look for the files that an image's names, lines and code come from. */
#pragma once

#include "libdb/format/model.h"
#include "libutil/error.h"
#include "libutil/text.h"

/* The images of one session share a search, which must outlive them. Zero its private members. */
struct op_search {
	int images_dir;			  /* The session's images/, or -1. */
	const struct op_list *image_path; /* The directories of --image-path, or NULL. */
	const char *root;		  /* --root, a prefix for recorded paths; or NULL. */
	const char *given_file; /* A file that the user named, which needs no check; or NULL. */
	bool root_is_archive;	/* Its files were checked as they were packed. */
	const struct op_notes *notes; /* It receives warnings, and may be NULL. */

	/*
	 * The rest are private caches, which are filled on first use. These two list the files in
	 * images/ and under `image_path`.
	 */
	struct op_list kept_names, indexed_paths;
	bool has_kept_names, has_index;
	struct op_debuginfod *debuginfod;
};

/* Frees the caches. The other members are borrowed. */
void op_search_deinit(struct op_search *search);
