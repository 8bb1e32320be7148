/* A profile's samples by source line and by instruction. */
#pragma once

#include "libpp/annotate/source_file.h"
#include "libpp/views/table.h"

struct op_annotation_options {
	double threshold; /* for a function's share */
	struct op_list include_files, exclude_files;
	struct op_source_search search;
};

struct op_annotated_file {
	const char *path; /* as recorded; interned */
	uint32_t image;	  /* the hottest that has code from it */
	bool has_been_read;
	struct op_source_file source; /* its path is NULL if it was not found */
};

/* Where a function begins, for showing its total there. */
struct op_function_mark {
	uint32_t file, line;
	const struct op_line *function;
};

struct op_annotation {
	struct op_profile *profile;
	const struct op_annotation_options *options;
	struct op_table images, functions; /* hottest first, and nested */
	struct op_table addresses;	   /* nested in `functions`, in order */

	OP_VEC(struct op_annotated_file) files;
	struct op_index file_index;
	/*
	 * After `op_annotation_find_lines`. A file's number is `key.other`, a line's `key.address`.
	 */
	struct op_table file_totals; /* by the rank of their image, and then hottest first */
	struct op_table lines;	     /* nested in `file_totals`, in order */
	OP_VEC(struct op_function_mark) marks; /* by file and line */
};

/* The arguments are borrowed. Fails if no function reaches the threshold. */
struct op_error *op_annotation_init(struct op_annotation *annotation, struct op_profile *profile,
				    const struct op_columns *columns,
				    const struct op_annotation_options *options);
void op_annotation_deinit(struct op_annotation *annotation);

/* Notes what each image lacks. Fails if no source at all was found. */
struct op_error *op_annotation_find_lines(struct op_annotation *annotation);
uint32_t op_annotation_file(struct op_annotation *annotation, const char *path, uint32_t image);
/* Than the build, once it has been read. */
bool op_annotation_is_newer(const struct op_annotation *annotation,
			    const struct op_annotated_file *file);
/* Reads it when first asked, noting any doubt. NULL if it is missing; valid until the next file is
 * added. */
const struct op_source_file *op_annotation_source(struct op_annotation *annotation, uint32_t file);
