/*
 * Internal to libimage: reads a DWARF package, the file PROGRAM.dwp into which the dwp tool packs a
 * program's split debug information.
 *
 * libdw reads packages only from version 0.191 on, and then only beside the file that it was given.
 * It does read .dwo files. Each unit of the package is therefore presented to it as a .dwo file.
 */
#pragma once

#include "libimage/file/elf_file.h"

#include <elfutils/libdw.h>

struct op_dwp;

/*
 * `program` is the DWARF that has the skeleton units. Neither argument is used after the call. The
 * caller closes the result, which is NULL if `package` is NULL or is no DWARF package.
 */
struct op_dwp *op_dwp_open(const struct op_elf_file *package, Dwarf *program);
void op_dwp_close(struct op_dwp *dwp); /* Accepts NULL. */
/*
 * Finds the split unit of a skeleton unit. Returns false if the package, which may be NULL, does
 * not have it. `split` is valid until the package is closed.
 */
bool op_dwp_find(struct op_dwp *dwp, Dwarf_Die *skeleton, Dwarf_Die *split);

/* One section of a made-up ELF file. */
struct op_made_section {
	const char *name;
	struct op_cursor bytes;
};

/* Makes an ELF file in memory, with only these sections. The caller closes the result. */
struct op_elf_file *op_elf_make(const struct op_made_section *sections, size_t count);
