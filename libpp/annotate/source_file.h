/* Finds and reads the source files that debug information names. */
#pragma once

#include "libpp/model/profile.h"

/* Where to look for a source file that has moved since the build. */
struct op_source_search {
	/*
	 * Each tail of the recorded path is tried under each of `search_dirs`. If the path starts
	 * with one of `base_dirs`, the rest of it is tried there before anything else.
	 */
	struct op_list search_dirs, base_dirs;
};

struct op_source_file {
	char *path; /* The path at which the file was found. */
	uint64_t modified_wall_ns;
	struct op_buffer text;
	/* The offset of each line in `text`, and then the length of `text`. */
	OP_VEC(size_t) line_starts;
};

/*
 * Finds and reads the file that the debug information of `image` calls `recorded_path`. It looks
 * under --root or the image's archive too. The caller releases `file` even after an error.
 */
struct op_error *op_source_file_read(struct op_source_file *file, const char *recorded_path,
				     const struct op_profile_image *image,
				     const struct op_source_search *search);
void op_source_file_deinit(struct op_source_file *file);

static inline size_t op_source_line_count(const struct op_source_file *file)
{
	return file->line_starts.len ? file->line_starts.len - 1 : 0;
}

/* Returns a line, counted from 1, without its line feed. It is borrowed from the file. */
struct op_cursor op_source_line(const struct op_source_file *file, size_t number);
