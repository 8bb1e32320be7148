#include "libpp/annotate/source_file.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#define MOST_SOURCE_BYTES (64 * OP_MIB)

static bool try_path(struct op_source_file *file, const char *folder, const char *path)
{
	OP_AUTO_FREE char *whole =
		op_format("%s%s%s", folder, *folder && *path != '/' ? "/" : "", path);
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, whole, 0);
	struct stat info;

	/*
	 * Empty files are refused, because files in /proc report no size and some of them never
	 * end.
	 */
	if (fd < 0 || fstat(fd, &info) || !info.st_size ||
	    op_failed(op_read_fd(fd, MOST_SOURCE_BYTES, &file->text)))
		return false;
	file->path = op_strdup(whole);
	file->modified_wall_ns = op_timespec_ns(info.st_mtim);
	return true;
}

static bool try_search_dirs(struct op_source_file *file, const struct op_source_search *search,
			    const char *path)
{
	OP_EACH (folder, search->search_dirs)
		if (try_path(file, *folder, path))
			return true;
	return false;
}

static bool find(struct op_source_file *file, const char *path, const char *root,
		 const struct op_source_search *search)
{
	OP_EACH (base, search->base_dirs) {
		size_t length = strlen(*base) - op_ends_with(*base, "/");

		if (!strncmp(path, *base, length) && path[length] == '/' &&
		    try_search_dirs(file, search, path + length))
			return true;
	}
	if ((root && try_path(file, root, path)) || try_path(file, "", path))
		return true;
	/* The longest tail of the path that exists is the likeliest to be the same file. */
	for (const char *tail = path; tail; tail = strchr(tail + 1, '/'))
		if (try_search_dirs(file, search, tail))
			return true;
	return false;
}

struct op_error *op_source_file_read(struct op_source_file *file, const char *recorded_path,
				     const struct op_profile_image *image,
				     const struct op_source_search *search)
{
	*file = (struct op_source_file){ 0 };
	if (!*recorded_path || !find(file, recorded_path, image->source->search.root, search))
		return op_remedy(
			op_fail("the source file %s was not found, is unreadable or is over 64 MB",
				recorded_path),
			"give its directory with --search-dirs");
	for (size_t at = 0; at < file->text.len;) {
		const uint8_t *end = memchr(file->text.at + at, '\n', file->text.len - at);

		OP_PUSH(file->line_starts, at);
		at = end ? (size_t)(end - file->text.at) + 1 : file->text.len;
	}
	OP_PUSH(file->line_starts, file->text.len);
	return NULL;
}

void op_source_file_deinit(struct op_source_file *file)
{
	free(file->path);
	free(file->text.at);
	free(file->line_starts.at);
	*file = (struct op_source_file){ 0 };
}

struct op_cursor op_source_line(const struct op_source_file *file, size_t number)
{
	size_t start = file->line_starts.at[number - 1], end = file->line_starts.at[number];

	return op_cursor_over(file->text.at + start,
			      end - start - (file->text.at[end - 1] == '\n'));
}
