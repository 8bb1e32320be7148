/*
 * Internal to libimage: finds an image's file and its separate debug files. It looks in the
 * session's kept copies, at the recorded path, under --root and --image-path, in /usr/lib/debug,
 * and on debuginfod servers. Each candidate is checked against the recorded build.
 */
#pragma once

#include "libdb/images/names.h"
#include "libimage/file/elf_file.h"
#include "libimage/file/search.h"

/* The caller closes what each op_find_* function returns. It is NULL if no file matches. */

/* Finds the file that holds an ELF image's code. */
struct op_elf_file *op_find_code(const struct op_image_info *info, struct op_search *search);
/* Finds the kernel's ELF file. If the kernel has no build ID, the user's file is taken on trust. */
struct op_elf_file *op_find_vmlinux(const struct op_image_info *info, struct op_search *search);
/* Finds another file that has the section `wanted`, of the build with this ID and these clues. */
struct op_elf_file *op_find_debug(const struct op_image_info *info, struct op_search *search,
				  const struct op_build_id *id, const struct op_debug_clues *clues,
				  const char *wanted);
/*
 * Fills a zeroed `names` from the index of the same build before it was stripped, if there is one.
 */
bool op_find_fuller_index(const struct op_image_info *info, struct op_search *search,
			  struct op_names *names);
/*
 * Finds the file to which the dwz tool moved the DWARF that `debug` shares with other files. `name`
 * and `id` come from the link in `debug`, and `name` may be relative to that file.
 */
struct op_elf_file *op_find_shared_debug(const struct op_image_info *info, struct op_search *search,
					 const struct op_elf_file *debug, const char *name,
					 const struct op_build_id *id);

/*
 * Opens `prefix` + `path` for reading, if the image's owner could (owner_access.h). Otherwise it
 * returns -1, and if the file exists it warns and sets `*is_refused`, which may be NULL.
 */
int op_open_named_by(const struct op_image_info *info, const struct op_search *search,
		     const char *prefix, const char *path, bool *is_refused);

/*
 * Returns a path, under a --root, at which the searches above would find `file`. `is_code` tells
 * the image's own file from a debug file. The caller frees the path.
 */
char *op_place_under_root(const struct op_image_info *info, const struct op_elf_file *file,
			  bool is_code);

/*
 * Downloads a build's executable or debug file from the servers in DEBUGINFOD_URLS, or else takes
 * it from an earlier download.
 * `for_path` names the image in messages. Returns a descriptor, which the caller closes, or -1. It
 * is in debuginfod.c.
 */
int op_debuginfod_fetch(struct op_search *search, const struct op_build_id *id, bool executable,
			const char *for_path);
void op_debuginfod_free(struct op_debuginfod *client); /* Accepts NULL. */
