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

static struct op_error *take(struct copying *copying, const char *path, const char *place,
			     const char *also_at)
{
	size_t before = copying->done.by_hash.len;

	op_strings_add(&copying->done, path);
	if (copying->done.by_hash.len == before)
		return NULL;
	OP_AUTO_CLOSE int from = op_open_regular(AT_FDCWD, path, 0);

	if (from < 0 && errno != ENOENT)
		op_note(copying->notes, "warning: %s is left out: %s", also_at ? also_at : path,
			strerror(errno));
	if (from >= 0 && !copying->top)
		op_say(stdout, "%s", also_at ? also_at : path);
	return from >= 0 && copying->top ? copy_to(copying->top, from, place, also_at) : NULL;
}

/* The image's own copy, and any other of the same build, which may have more symbols. */
static struct op_error *take_kept(struct copying *copying, const struct op_profile_image *image,
				  const struct op_list *kept_names)
{
	const struct op_image_info *info = &image->info;
	uint32_t owner;

	OP_EACH (name, *kept_names) {
		bool is_own = !strcmp(*name, info->kept);

		if (!is_own && (info->kind != OP_IMAGE_ELF ||
				!op_kept_has_identity(*name, info->identity, &owner)))
			continue;
		OP_AUTO_FREE char *path =
			op_format("%s/images/%s", image->source->session.path, *name);
		OP_AUTO_FREE char *place = op_format(OP_ARCHIVED_SESSION "/images/%s", *name);
		bool has_place = is_own && *info->path == '/' &&
				 !op_starts_with(info->path, "/" OP_ARCHIVED_SESSION);

		OP_TRY(take(copying, path, place, has_place ? info->path : NULL));
	}
	return NULL;
}

static struct op_error *take_outside(struct copying *copying, struct op_profile *profile,
				     uint32_t image)
{
	OP_AUTO_LIST struct op_list paths = { 0 };
	OP_AUTO_LIST struct op_list places = { 0 };

	op_image_outside_files(op_profile_open_image(profile, image), &paths, &places);
	for (size_t i = 0; i < paths.len; i++)
		OP_TRY(take(copying, paths.at[i], places.at[i], NULL));
	return NULL;
}

struct op_error *copy_files(struct op_profile *profile, const char *top)
{
	struct copying copying = { top, profile->query->notes, .done = { { 0 } } };
	struct op_error *err = NULL;

	OP_EACH (source, profile->sources) {
		OP_AUTO_LIST struct op_list kept_names = { 0 };

		op_failed(op_list_dir((*source)->session.images, ".", &kept_names));
		for (size_t i = 0; !top && i < (*source)->sets.len; i++)
			op_say(stdout, "%s/samples/%s", (*source)->session.path,
			       (*source)->sets.at[i]);
		for (uint32_t i = 0; i < profile->images.len && !err; i++) {
			op_progress(profile->query, "copying binaries", i, profile->images.len);
			if (profile->images.at[i].source == *source &&
			    !(err = take_kept(&copying, &profile->images.at[i], &kept_names)))
				err = take_outside(&copying, profile, i);
		}
	}
	op_progress(profile->query, "", 0, 0);
	op_strings_deinit(&copying.done);
	return err;
}
