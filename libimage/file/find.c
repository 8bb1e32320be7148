#include "libimage/file/find.h"

#include "libdb/images/kept.h"
#include "libimage/file/owner_access.h"
#include "libutil/file.h"

#include <errno.h>
#include <zlib.h>

#define DEBUG_DIR "/usr/lib/debug"
#define MOST_INDEXED 200000
#define MOST_INDEX_DEPTH 12

/* What a candidate must be. */
struct wish {
	const struct op_image_info *info;
	struct op_search *search;
	const struct op_build_id *id;
	/* If this is set, the candidate must be a debug file for the binary with these clues. */
	const struct op_debug_clues *clues;
	const char *section; /* A section that the candidate must have, or NULL. */
	bool is_linked;	     /* A debug link named the candidate, and so gives its checksum. */
	struct op_elf_file *found;
};

void op_search_deinit(struct op_search *search)
{
	op_list_deinit(&search->kept_names);
	op_list_deinit(&search->indexed_paths);
	op_debuginfod_free(search->debuginfod);
}

static bool has_identity(const struct op_image_info *info)
{
	static const uint8_t none[OP_HASH_SIZE];

	return info->kind == OP_IMAGE_ELF && memcmp(info->identity, none, sizeof none) != 0;
}

static bool is_the_code(const struct op_image_info *info, const struct op_elf_file *file)
{
	struct op_section text;
	uint8_t identity[OP_HASH_SIZE];

	if (op_elf_find_section(file, ".text", &text) && !text.bytes.left)
		return false;
	if (info->build_id.size && !op_build_id_matches(&info->build_id, &file->layout.build_id))
		return false;
	if (!has_identity(info))
		return info->build_id.size;
	return !op_failed(op_elf_identity(file->fd, &file->layout, identity)) &&
	       !memcmp(identity, info->identity, sizeof identity);
}

/* A debug file has no code to compare, but it does say where the code lies and how long it is. */
static bool describes_the_code(const struct wish *wish, const struct op_elf_file *file)
{
	struct op_section theirs;

	if (op_elf_has_contents(file, ".text"))
		return is_the_code(wish->info, file);
	if (wish->clues->has_text && (!op_elf_find_section(file, ".text", &theirs) ||
				      wish->clues->text_vaddr != theirs.header.sh_addr ||
				      wish->clues->text_size != theirs.header.sh_size))
		return false;
	if (wish->is_linked)
		return crc32_z(0, file->bytes.at, file->bytes.left) == wish->clues->link_crc;
	return op_build_id_matches(wish->id, &file->layout.build_id);
}

/* Takes over `fd`. True once something has been found. */
static bool try_fd(struct wish *wish, int fd, const char *path)
{
	struct op_elf_file *file = op_elf_file_open(fd, path);

	if (!file)
		return false;
	if (wish->section && !op_elf_has_contents(file, wish->section)) {
		op_elf_file_close(file);
		return false;
	}
	if (wish->clues ? describes_the_code(wish, file)
	    : wish->id == &wish->info->build_id
		    ? is_the_code(wish->info, file)
		    : op_build_id_matches(wish->id, &file->layout.build_id)) {
		wish->found = file;
		return true;
	}
	if (wish->clues && *path)
		op_note(wish->search->notes,
			"warning: %s is not of the build of %s that was recorded, and is not used",
			path, wish->info->path);
	op_elf_file_close(file);
	return false;
}

int op_open_named_by(const struct op_image_info *info, const struct op_search *search,
		     const char *prefix, const char *path, bool *is_refused)
{
	struct op_owner_access access = { { info->owner_uid },
					  search->image_path,
					  search->root_is_archive ? search->root : NULL,
					  .takes_own_files = true };
	struct op_owner_verdict verdict;
	int fd = op_open_for_owner(&access, prefix, path, &verdict);
	OP_AUTO_FREE char *user = verdict.is_refused ? op_describe_user(verdict.refused_to) : NULL;

	if (user)
		op_note(search->notes,
			"warning: %s%s is not used for %s, because %s chose that path and cannot "
			"read the file; to use it, give its directory with --image-path",
			prefix, path, info->path, user);
	if (is_refused)
		*is_refused = verdict.is_refused;
	free(verdict.resolved);
	return fd;
}

static bool try_path(struct wish *wish, const char *prefix, const char *path)
{
	OP_AUTO_FREE char *whole = op_format("%s%s", prefix, path);

	if (op_same_text(whole, wish->search->given_file))
		return try_fd(wish, op_open_regular(AT_FDCWD, whole, 0), whole);
	return try_fd(wish, op_open_named_by(wish->info, wish->search, prefix, path, NULL), whole);
}

/* Takes over `path`, and tries it under --root, as it is, and under each --image-path. */
static bool try_everywhere(struct wish *wish, char *path)
{
	OP_AUTO_FREE char *owned = path;
	const struct op_search *search = wish->search;

	if (*owned != '/')
		return false;
	if ((search->root && try_path(wish, search->root, owned)) || try_path(wish, "", owned))
		return true;
	for (size_t i = 0; search->image_path && i < search->image_path->len; i++)
		if (try_path(wish, search->image_path->at[i], owned))
			return true;
	return false;
}

static void index_folder(struct op_list *paths, const char *folder, unsigned depth)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	op_failed(op_list_dir(AT_FDCWD, folder, &names));
	OP_EACH (name, names) {
		OP_AUTO_FREE char *path = op_format("%s/%s", folder, *name);
		struct stat info;

		if (paths->len >= MOST_INDEXED || lstat(path, &info))
			continue;
		if (!S_ISDIR(info.st_mode))
			op_list_add(paths, path);
		else if (depth < MOST_INDEX_DEPTH)
			index_folder(paths, path, depth + 1);
	}
}

/* The directory of --image-path is given apart, because it may be reached through /proc. */
static bool try_indexed(struct wish *wish, const char *path)
{
	if (!wish->search->image_path)
		return false;
	OP_EACH (folder, *wish->search->image_path)
		if (op_starts_with(path, *folder) && path[strlen(*folder)] == '/')
			return try_path(wish, *folder, path + strlen(*folder));
	return false;
}

/* Tries the files anywhere under --image-path that have this base name. */
static bool try_by_name(struct wish *wish, const char *name, const char *suffix)
{
	OP_AUTO_FREE char *wanted = op_format("%s%s", name, suffix);
	struct op_search *search = wish->search;

	for (size_t i = 0; !search->has_index && search->image_path && i < search->image_path->len;
	     i++)
		index_folder(&search->indexed_paths, search->image_path->at[i], 0);
	search->has_index = true;
	OP_EACH (path, search->indexed_paths)
		if (!strcmp(op_base_name(*path), wanted) && try_indexed(wish, *path))
			return true;
	return false;
}

static char *path_by_build_id(const struct op_build_id *id, const char *suffix)
{
	char hex[2 * OP_BUILD_ID_MAX + 1] = "";

	op_hex(hex, id->bytes, id->size);
	return op_format(DEBUG_DIR "/.build-id/%.2s/%s%s", hex, hex + 2, suffix);
}

char *op_place_under_root(const struct op_image_info *info, const struct op_elf_file *file,
			  bool is_code)
{
	int folder = (int)(op_base_name(info->path) - info->path);

	if (file->layout.build_id.size > 1)
		return path_by_build_id(&file->layout.build_id, is_code ? "" : ".debug");
	return is_code ? op_strdup(info->path)
		       : op_format(DEBUG_DIR "%.*s%s", folder, info->path,
				   op_base_name(file->path));
}

static bool try_by_build_id(struct wish *wish, const char *suffix)
{
	OP_AUTO_FREE char *path = path_by_build_id(wish->id, suffix);

	return wish->id->size > 1 &&
	       (try_everywhere(wish, op_strdup(path)) || try_by_name(wish, op_base_name(path), ""));
}

static bool try_server(struct wish *wish, bool executable)
{
	int fd = wish->id->size
			 ? op_debuginfod_fetch(wish->search, wish->id, executable, wish->info->path)
			 : -1;
	OP_AUTO_FREE char *link = op_format("/proc/self/fd/%d", fd);
	OP_AUTO_FREE char *path = fd < 0 ? NULL : op_absolute_path(link);

	return fd >= 0 && try_fd(wish, fd, path);
}

static void warn_if_damaged(const struct wish *wish, struct op_error *err)
{
	if (err && err->errnum == EBADMSG)
		op_note(wish->search->notes,
			"warning: the session's copy of %s is damaged, and is not used",
			wish->info->path);
	op_error_free(err);
}

static const struct op_list *kept_files(struct op_search *search)
{
	if (!search->has_kept_names)
		op_failed(op_list_dir(search->images_dir, ".", &search->kept_names));
	search->has_kept_names = true;
	return &search->kept_names;
}

static bool try_other_copies(struct wish *wish)
{
	OP_EACH (file, *kept_files(wish->search)) {
		int fd;

		if (!op_kept_is_of_same_build(*file, wish->info) ||
		    !op_kept_is_copy(op_kept_kind_of(*file)))
			continue;
		warn_if_damaged(wish, op_kept_open_elf(wish->search->images_dir, *file, &fd));
		if (try_fd(wish, fd, ""))
			return true;
	}
	return false;
}

bool op_find_fuller_index(const struct op_image_info *info, struct op_search *search,
			  struct op_names *names)
{
	OP_EACH (file, *kept_files(search)) {
		if (!op_kept_is_of_same_build(*file, info) ||
		    op_kept_kind_of(*file) != OP_KEPT_INDEX)
			continue;
		OP_AUTO_FREE char *name = op_kept_name_of(*file);

		if (!op_failed(op_names_read(search->images_dir, name, names)) &&
		    names->clues.has_symbol_table)
			return true;
		op_names_deinit(names);
	}
	return false;
}

struct op_elf_file *op_find_code(const struct op_image_info *info, struct op_search *search)
{
	struct wish wish = { info, search, .id = &info->build_id };
	int fd;

	warn_if_damaged(&wish, op_kept_open_binary(search->images_dir, info, &fd));
	wish.found = op_elf_file_open(fd, "");
	if (wish.found || try_everywhere(&wish, op_strdup(info->path)) ||
	    try_by_name(&wish, op_base_name(info->path), "") || try_by_build_id(&wish, "") ||
	    try_other_copies(&wish) || try_server(&wish, true))
		return wish.found;
	return NULL;
}

struct op_elf_file *op_find_vmlinux(const struct op_image_info *info, struct op_search *search)
{
	struct wish wish = { info, search, .id = &info->build_id };

	if (!info->build_id.size) /* the kernel has none, so the user's word is all there is */
		return op_elf_file_open(op_open_regular(AT_FDCWD, info->debug_path, 0),
					info->debug_path);
	if (try_everywhere(&wish, op_strdup(info->debug_path)) ||
	    try_by_name(&wish, "vmlinux", "") || try_by_build_id(&wish, ".debug"))
		return wish.found;
	return NULL;
}

static bool try_debug_link(struct wish *wish)
{
	const char *path = wish->info->path, *name = wish->clues->link;
	int folder = (int)(op_base_name(path) - path);

	wish->is_linked = true;

	bool found =
		*name && (try_everywhere(wish, op_format("%.*s%s", folder, path, name)) ||
			  try_everywhere(wish, op_format("%.*s.debug/%s", folder, path, name)) ||
			  try_everywhere(wish, op_format(DEBUG_DIR "%.*s%s", folder, path, name)) ||
			  try_by_name(wish, name, ""));

	wish->is_linked = false;
	return found;
}

struct op_elf_file *op_find_debug(const struct op_image_info *info, struct op_search *search,
				  const struct op_build_id *id, const struct op_debug_clues *clues,
				  const char *wanted)
{
	struct wish wish = { info, search, id, clues, .section = wanted };
	const char *name = op_base_name(info->path);

	if (try_other_copies(&wish) || try_by_build_id(&wish, ".debug") || try_debug_link(&wish) ||
	    (search->root && try_path(&wish, search->root, info->path)) ||
	    try_everywhere(&wish, op_format(DEBUG_DIR "%s", info->path)) ||
	    try_everywhere(&wish, op_format(DEBUG_DIR "%s.debug", info->path)) ||
	    try_by_name(&wish, name, "") || try_by_name(&wish, name, ".debug") ||
	    (*info->path == '/' && try_server(&wish, false)))
		return wish.found;
	return NULL;
}

struct op_elf_file *op_find_shared_debug(const struct op_image_info *info, struct op_search *search,
					 const struct op_elf_file *debug, const char *name,
					 const struct op_build_id *id)
{
	struct wish wish = { info, search, .id = id };
	OP_AUTO_FREE char *beside = op_absolute_path(*debug->path ? debug->path : info->path);
	int folder = *name == '/' ? 0 : (int)(op_base_name(beside) - beside);

	if (try_everywhere(&wish, op_format("%.*s%s", folder, beside, name)) ||
	    try_by_build_id(&wish, ".debug") || try_by_name(&wish, op_base_name(name), "") ||
	    try_server(&wish, false))
		return wish.found;
	return NULL;
}
