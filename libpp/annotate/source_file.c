#include "libpp/annotate/source_file.h"

#include "libimage/file/owner_access.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#define MOST_SOURCE_BYTES (64 * OP_MIB)

struct finding {
	const char *recorded_path;
	const struct op_source_search *search;
	struct op_owner_access access;
	struct op_source_place place;
};

static bool try_path(struct finding *finding, const char *folder, const char *path)
{
	struct op_source_place *place = &finding->place;
	struct op_owner_verdict verdict;
	OP_AUTO_CLOSE int fd = op_open_for_owner(&finding->access, folder, path, &verdict);
	OP_AUTO_FREE char *resolved = verdict.resolved;
	struct stat info;
	/* Empty files are refused, because some special files report no size and never end. */
	bool is_found = fd >= 0 && !fstat(fd, &info) && info.st_size &&
			(uint64_t)info.st_size <= MOST_SOURCE_BYTES;

	if (is_found || (verdict.is_refused && !place->path)) {
		free(place->path);
		place->path = op_format("%s%s%s", folder, *folder && *path != '/' ? "/" : "", path);
		place->withheld_from = verdict.refused_to;
	}
	if (is_found) {
		place->fd = op_take_fd(&fd);
		place->direct_path =
			!*folder && path == finding->recorded_path ? op_strdup(resolved) : NULL;
	}
	return is_found;
}

static bool try_search_dirs(struct finding *finding, const char *path)
{
	OP_EACH (folder, finding->search->search_dirs)
		if (try_path(finding, *folder, path))
			return true;
	return false;
}

static void find(struct finding *finding, const char *root)
{
	const char *path = finding->recorded_path;

	OP_EACH (base, finding->search->base_dirs) {
		size_t length = strlen(*base) - op_ends_with(*base, "/");

		if (!strncmp(path, *base, length) && path[length] == '/' &&
		    try_search_dirs(finding, path + length))
			return;
	}
	if ((root && try_path(finding, root, path)) || try_path(finding, "", path))
		return;
	/* The longest tail of the path that exists is the likeliest to be the same file. */
	for (const char *tail = path; tail; tail = strchr(tail + 1, '/'))
		if (try_search_dirs(finding, tail))
			return;
}

struct op_source_place op_source_find(const char *recorded_path, struct op_profile *profile,
				      uint32_t image, const struct op_source_search *search)
{
	uint32_t debug_owner = op_image_debug_owner(op_profile_open_image(profile, image));
	const struct op_profile_image *named_by = &profile->images.at[image];
	/* All the entries of a JIT share one jitdump file, whose owner the first entry has. */
	if (named_by->info.kind == OP_IMAGE_JIT)
		debug_owner = profile->images.at[named_by->shown_as].info.owner_uid;
	struct finding finding = { recorded_path,
				   search,
				   { { named_by->info.owner_uid, debug_owner },
				     &search->search_dirs,
				     .archive = named_by->source->archive },
				   .place.fd = -1 };

	if (*recorded_path)
		find(&finding, named_by->source->search.root);
	return finding.place;
}

void op_source_place_deinit(struct op_source_place *place)
{
	op_close_at(&place->fd);
	free(place->path);
	free(place->direct_path);
}

void op_source_file_read(struct op_source_file *file, const struct op_source_place *place)
{
	struct stat info;

	*file = (struct op_source_file){ 0 };
	if (place->fd < 0 || fstat(place->fd, &info) ||
	    op_failed(op_read_fd(place->fd, MOST_SOURCE_BYTES, &file->text)))
		return;
	file->path = op_strdup(place->path);
	file->modified_wall_ns = op_timespec_ns(info.st_mtim);
	for (size_t at = 0; at < file->text.len;) {
		const uint8_t *end = memchr(file->text.at + at, '\n', file->text.len - at);

		OP_PUSH(file->line_starts, at);
		at = end ? (size_t)(end - file->text.at) + 1 : file->text.len;
	}
	OP_PUSH(file->line_starts, file->text.len);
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
