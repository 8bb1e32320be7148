/*
 * An annotation sums a profile's samples by function and instruction address, and on request by
 * source file and line. opannotate prints it beside the disassembly or the source.
 */
#pragma once

#include "libpp/annotate/source_file.h"
#include "libpp/views/table.h"

struct op_annotation_options {
	double threshold; /* Functions with a smaller percentage of every column are hidden. */
	/* Globs, each of which may match a whole path, any tail of it, or one directory in it. */
	struct op_list include_files, exclude_files;
	struct op_source_search search;
};

/* A source file that the debug information names. */
struct op_annotated_file {
	const char *path; /* The interned path from the debug information. */
	/*
	 * The file is withheld from the owner of `named_by`. It then has an entry apart from that
	 * for the images whose owners may read it.
	 */
	uint32_t is_withheld;
	uint32_t image;	   /* The hottest image that has code from the file. */
	uint32_t named_by; /* The entry of that image whose debug information gave the path. */
	/* Reading the file has been tried, whether or not it was found. */
	bool has_been_read;
	struct op_source_file source; /* Its `path` is NULL if the file was not found. */
};

/* The entry in `files` for a path that one image names. */
struct op_file_reference {
	const char *path; /* It is interned. */
	uint32_t image, file;
};

/* The source line at which a function begins, where a listing shows the function's total. */
struct op_function_mark {
	/* `file` is a position in the annotation's `files`. */
	uint32_t file, line;
	const struct op_line *function;
};

struct op_annotation {
	struct op_profile *profile;
	const struct op_annotation_options *options;
	/* Both are sorted hottest first, and the functions are nested in the images. */
	struct op_table images, functions;
	/* These are nested in `functions`, in order of address. */
	struct op_table addresses;

	OP_VEC(struct op_annotated_file) files;
	struct op_index file_index;
	OP_VEC(struct op_file_reference) references;
	struct op_index reference_index;
	size_t withheld_count; /* How many of the files that were asked for have been withheld. */
	/*
	 * `op_annotation_find_lines` fills in this member and the rest. The totals are keyed by
	 * `other`, a position in `files`. They are in order of their images, and then hottest
	 * first.
	 */
	struct op_table file_totals;
	/*
	 * These are nested in `file_totals`, in order of `key.address`, which is the line number.
	 */
	struct op_table lines;
	OP_VEC(struct op_function_mark) marks; /* They are in order of file and line. */
};

/*
 * Builds the tables of images, functions and addresses. The arguments are borrowed. It fails if no
 * function reaches the threshold, and the caller releases the annotation even then.
 */
struct op_error *op_annotation_init(struct op_annotation *annotation, struct op_profile *profile,
				    const struct op_columns *columns,
				    const struct op_annotation_options *options);
void op_annotation_deinit(struct op_annotation *annotation);

/*
 * Sums the samples by source line, and reads the source files. It notes why any image cannot be
 * shown in full, and fails if the patterns leave no file or no source is found at all.
 */
struct op_error *op_annotation_find_lines(struct op_annotation *annotation);
/*
 * Returns a file's position in `files`, and adds the file if it is new. `image` is the entry of the
 * profile's images whose debug information gave the path.
 */
uint32_t op_annotation_file(struct op_annotation *annotation, const char *path, uint32_t image);
/* Returns whether the file, once read, was changed after the recorded binary was built. */
bool op_annotation_is_newer(const struct op_annotation *annotation,
			    const struct op_annotated_file *file);
/*
 * Returns a file's text, or NULL if the file is missing. The first call reads the file, and warns
 * if it is newer than the build. The result is valid until the next file is added.
 */
const struct op_source_file *op_annotation_source(struct op_annotation *annotation, uint32_t file);
