/* Internal to libimage: finds an image's file and its debug information, and checks each. */
#pragma once

#include "libimage/elf_file.h"
#include "libimage/search.h"

/* The caller closes what these return. All return NULL if nothing fits. */
struct op_elf_file *op_find_code(const struct op_image_info *info, struct op_search *search);
struct op_elf_file *op_find_vmlinux(const struct op_image_info *info, struct op_search *search);
/* Another file of the same build that has the section `wanted`. */
struct op_elf_file *op_find_debug(const struct op_image_info *info, struct op_search *search,
				  const struct op_elf_file *code, const char *wanted);
/* The file that dwz moved shared information to. `name` may be relative to `debug`. */
struct op_elf_file *op_find_shared_debug(const struct op_image_info *info, struct op_search *search,
					 const struct op_elf_file *debug, const char *name,
					 const struct op_build_id *id);

/* A path at which the searches above would find this file. The caller frees it. */
char *op_place_under_root(const struct op_image_info *info, const struct op_elf_file *file,
			  bool is_code);

/*
 * In debuginfod.c: asks the servers in DEBUGINFOD_URLS, if it is set. Returns a descriptor or -1.
 */
int op_debuginfod_fetch(struct op_search *search, const struct op_build_id *id, bool executable,
			const char *for_path);
void op_debuginfod_free(struct op_debuginfod *client);
