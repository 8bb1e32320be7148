/* Finds and reads the source files that debug information names. */
#pragma once

#include "libpp/model/profile.h"

struct op_source_search {
	struct op_list search_dirs, base_dirs;
};

struct op_source_file {
	char *path; /* where it was found */
	uint64_t modified_wall_ns;
	struct op_buffer text;
	OP_VEC(size_t) line_starts; /* and, last, the end of the text */
};

/* `image` is one whose debug information holds `recorded_path`. Deinit even if it fails. */
struct op_error *op_source_file_read(struct op_source_file *file, const char *recorded_path,
				     const struct op_profile_image *image,
				     const struct op_source_search *search);
void op_source_file_deinit(struct op_source_file *file);

static inline size_t op_source_line_count(const struct op_source_file *file)
{
	return file->line_starts.len ? file->line_starts.len - 1 : 0;
}

/* Counted from 1, and without its LF. It is borrowed from the file. */
struct op_cursor op_source_line(const struct op_source_file *file, size_t number);
