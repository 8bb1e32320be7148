/*
 * Finds and reads the source files that debug information names. A file is "withheld" if the owner
 * of the binary could not read it (libimage/file/owner_access.h).
 */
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

/* Where a search for a source file ended. */
struct op_source_place {
	int fd;		   /* The open file, or -1. */
	char *path;	   /* The path at which it was opened, or else first withheld; or NULL. */
	char *direct_path; /* The recorded path without links and "..", if it was opened there. */
	uint32_t withheld_from; /* With a path but no file, this is the user who cannot read it. */
};

/*
 * Finds the file that the debug information of `image` calls `recorded_path`. It looks under --root
 * or the image's archive too. The caller releases the result.
 */
struct op_source_place op_source_find(const char *recorded_path, struct op_profile *profile,
				      uint32_t image, const struct op_source_search *search);
void op_source_place_deinit(struct op_source_place *place);

/*
 * Reads a file that was found. If there is none, `file->path` is NULL. The caller releases `file`.
 */
void op_source_file_read(struct op_source_file *file, const struct op_source_place *place);
void op_source_file_deinit(struct op_source_file *file);

static inline size_t op_source_line_count(const struct op_source_file *file)
{
	return file->line_starts.len ? file->line_starts.len - 1 : 0;
}

/* Returns a line, counted from 1, without its line feed. It is borrowed from the file. */
struct op_cursor op_source_line(const struct op_source_file *file, size_t number);
