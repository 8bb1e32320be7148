/* Puts each file where a report will look for it when the archive is its root. */
#include "tools/oparchive/archive.h"

#include "libcli/cli.h"
#include "libdb/images/kept.h"
#include "libpp/load/sources.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

struct copying {
	const char *top; /* NULL when only listing */
	const struct op_notes *notes;
	struct excerpts *excerpts; /* It is NULL unless only names are taken. */
	struct op_strings done;
};

/* A copy is as readable as its original, at most, and never executable. */
static struct op_error *copy_to(const char *top, int from, const char *place, const char *also_at)
{
	OP_AUTO_FREE char *name = NULL;
	OP_AUTO_FREE char *other_name = NULL;
	OP_AUTO_CLOSE int dir = op_make_parent_beneath(top, place, &name);
	struct stat info;
	OP_AUTO_CLOSE int to = dir < 0 || fstat(from, &info)
				       ? -1
				       : openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
						info.st_mode & S_IROTH ? 0644 : 0600);

	if (to < 0 && errno == EEXIST)
		return NULL;
	if (to < 0 || !op_copy_bytes(to, from, (uint64_t)info.st_size))
		return op_remedy(op_fail_errno("cannot write %s/%s", top, place),
				 "choose an --output-directory with more room");
	/* This second name is only for people, and another build may have it already. */
	OP_AUTO_CLOSE int other_dir =
		also_at ? op_make_parent_beneath(top, also_at, &other_name) : -1;

	return other_dir >= 0 && linkat(dir, name, other_dir, other_name, 0) && errno == ENOSPC
		       ? op_fail_errno("cannot write %s%s", top, also_at)
		       : NULL;
}

/* Returns true the first time that it is given a path. */
static bool is_new(struct copying *copying, const char *path)
{
	size_t before = copying->done.by_hash.len;

	op_strings_add(&copying->done, path);
	return copying->done.by_hash.len > before;
}

/* Copies an open file to `place` in the archive, or lists it as `shown`. */
static struct op_error *take_open(const struct copying *copying, int from, const char *shown,
				  const char *place, const char *also_at)
{
	if (copying->top)
		return copy_to(copying->top, from, place, also_at);
	op_say(stdout, "%s", shown);
	return NULL;
}

static struct op_error *take(struct copying *copying, const char *path, const char *place,
			     const char *also_at)
{
	if (!is_new(copying, path))
		return NULL;
	OP_AUTO_CLOSE int from = op_open_regular(AT_FDCWD, path, 0);
	const char *shown = also_at ? also_at : path;

	if (from < 0 && errno != ENOENT)
		op_note(copying->notes, "warning: %s is left out: %s", shown, strerror(errno));
	return from < 0 ? NULL : take_open(copying, from, shown, place, also_at);
}

/* Returns the path of a kept file in the archive. The caller frees it. */
static char *place_of(const char *name, const char *suffix)
{
	return op_format(OP_ARCHIVED_SESSION "/images/%s%s", name, suffix);
}

static char *path_of(const struct op_profile_image *image, const char *name, const char *suffix)
{
	return op_format("%s/images/%s%s", image->source->session.path, name, suffix);
}

static struct op_error *take_kept_file(struct copying *copying,
				       const struct op_profile_image *image, const char *name,
				       const char *suffix)
{
	OP_AUTO_FREE char *path = path_of(image, name, suffix);
	OP_AUTO_FREE char *place = place_of(name, suffix);

	return *name ? take(copying, path, place, NULL) : NULL;
}

/* Makes a plain copy of the binary, from the session's copy of either kind or from the original. */
static struct op_error *take_binary(struct copying *copying, const struct op_profile_image *image)
{
	const struct op_image_info *info = &image->info;
	OP_AUTO_FREE char *path = path_of(image, info->kept, "");
	OP_AUTO_FREE char *place = place_of(info->kept, "");
	const char *also_at =
		*info->path == '/' && !op_starts_with(info->path, "/" OP_ARCHIVED_SESSION)
			? info->path
			: NULL;
	int images_dir = image->source->session.images;
	OP_AUTO_CLOSE int from = -1;

	if (op_kept_exists(images_dir, info->kept, ""))
		return take(copying, path, place, also_at);
	if (!is_new(copying, path) || op_failed(op_kept_open_binary(images_dir, info, &from)))
		return NULL;
	return take_open(copying, from, info->path, place, also_at);
}

/* Takes the part of the kernel's or a module's symbol list that the samples need. */
static struct op_error *take_excerpt(struct copying *copying, const struct op_profile_image *image)
{
	OP_AUTO_FREE char *path = path_of(image, image->info.kept, "");
	OP_AUTO_FREE char *place = place_of(excerpt_name(copying->excerpts, &image->info), "");
	OP_AUTO_FREE struct op_buffer excerpt = { 0 };
	struct stat info;

	if (stat(path, &info) ||
	    op_note_error(copying->notes,
			  op_wrap(excerpt_make(copying->excerpts, image, &excerpt),
				  "warning: the names of %s are left out", image->info.path)))
		return NULL;
	OP_AUTO_CLOSE int from = op_memory_file(excerpt.at, excerpt.len);

	fchmod(from, info.st_mode);
	return take_open(copying, from, path, place, NULL);
}

/* Takes the image's own files, and any others of the same build, which may have more symbols. */
static struct op_error *take_kept(struct copying *copying, const struct op_profile_image *image,
				  const struct op_list *kept_files)
{
	const struct op_image_info *info = &image->info;

	OP_TRY(take_kept_file(copying, image, info->kept, OP_DROPPED_SUFFIX));
	if (copying->excerpts && copying->top && excerpt_name(copying->excerpts, info))
		return take_excerpt(copying, image);
	if (info->kind != OP_IMAGE_ELF)
		return take_kept_file(copying, image, info->kept, "");
	if (copying->excerpts)
		return NULL;
	OP_TRY(take_binary(copying, image));
	OP_TRY(take_kept_file(copying, image, info->kept, OP_NAMES_SUFFIX));
	OP_EACH (file, *kept_files)
		if (op_kept_is_of_same_build(*file, info))
			OP_TRY(take_kept_file(copying, image, *file, ""));
	return NULL;
}

/* Tells whether every user could read the binary, as its kept files show. */
static bool is_public(const struct op_profile_image *image)
{
	OP_AUTO_FREE char *index = path_of(image, image->info.kept, OP_NAMES_SUFFIX);
	OP_AUTO_FREE char *copy = path_of(image, image->info.kept, "");
	struct stat info;

	return (!stat(index, &info) || !stat(copy, &info)) && info.st_mode & S_IROTH;
}

/* Writes an index of all that names the binary here, including its separate debug file. */
static struct op_error *take_names(struct copying *copying, struct op_profile *profile,
				   uint32_t number)
{
	const struct op_profile_image *image = &profile->images.at[number];
	OP_AUTO_FREE char *place = place_of(image->info.kept, OP_NAMES_SUFFIX);
	OP_AUTO_FREE char *shown = op_format("the names of %s", image->info.path);
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	if (!is_new(copying, place) ||
	    op_note_error(
		    copying->notes,
		    op_wrap(op_image_encode_names(op_profile_open_image(profile, number), &bytes),
			    "warning: %s are left out", shown)))
		return NULL;
	OP_AUTO_CLOSE int from = op_memory_file(bytes.at, bytes.len);

	fchmod(from, is_public(image) ? 0644 : 0600);
	return take_open(copying, from, shown, place, NULL);
}

static struct op_error *take_outside(struct copying *copying, struct op_profile *profile,
				     uint32_t image)
{
	struct op_outside_file files[OP_MOST_OUTSIDE_FILES];
	size_t count = op_image_outside_files(op_profile_open_image(profile, image), files);
	struct op_error *err = NULL;

	/* By now a path could lead elsewhere, so the very files that were checked are copied. */
	for (size_t i = 0; i < count; i++) {
		if (!err && is_new(copying, files[i].path))
			err = take_open(copying, files[i].fd, files[i].path, files[i].place, NULL);
		free(files[i].place);
	}
	return err;
}

static struct op_error *take_image(struct copying *copying, struct op_profile *profile,
				   uint32_t number, const struct op_list *kept_files)
{
	const struct op_image_info *info = &profile->images.at[number].info;

	OP_TRY(take_kept(copying, &profile->images.at[number], kept_files));
	/* An image with no kept name can have no index, so it needs its files in any case. */
	if (!copying->excerpts || !*info->kept)
		return take_outside(copying, profile, number);
	return info->kind == OP_IMAGE_ELF ? take_names(copying, profile, number) : NULL;
}

struct op_error *copy_files(struct op_profile *profile, const char *top, struct excerpts *excerpts)
{
	struct copying copying = { top, profile->query->notes, excerpts, .done = { { 0 } } };
	struct op_error *err = NULL;

	OP_EACH (source, profile->sources) {
		OP_AUTO_LIST struct op_list kept_names = { 0 };

		op_failed(op_list_dir((*source)->session.images, ".", &kept_names));
		for (size_t i = 0; !top && i < (*source)->sets.len; i++)
			op_say(stdout, "%s/samples/%s", (*source)->session.path,
			       (*source)->sets.at[i]);
		for (uint32_t i = 0; i < profile->images.len && !err; i++) {
			op_progress(profile->query, "copying binaries", i, profile->images.len);
			if (profile->images.at[i].source == *source)
				err = take_image(&copying, profile, i, &kept_names);
		}
	}
	op_progress(profile->query, "", 0, 0);
	op_strings_deinit(&copying.done);
	return err;
}
