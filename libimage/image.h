/*
 * Symbolizes an image, which is a program, a library, the kernel, a module or a JIT's code. It
 * turns a place in the image (place.h) into a function, a source line, a chain of inlined calls or
 * machine code.
 *
 * Nothing is guessed. An offset that no symbol certainly covers comes back unnamed, with a reason,
 * and no file is used unless it is the recorded one or its debug file. Files are opened when first
 * needed. Strings and bytes are borrowed for the life of the image. An image is not thread-safe.
 */
#pragma once

#include "libimage/demangle.h"
#include "libimage/file/search.h"
#include "libimage/place.h"

struct op_image;

/*
 * The caller closes the image, which borrows `search` and the strings of `info`. This never fails:
 * a missing file shows later, as unnamed symbols.
 */
struct op_image *op_image_open(const struct op_image_info *info, struct op_search *search);
/* Adopts the vmlinux path and the modification time from a later table entry for the image. */
void op_image_update(struct op_image *image, const struct op_image_info *info);
void op_image_close(struct op_image *image); /* Accepts NULL. */

/* Returns the function that a place is in. */
struct op_symbol op_image_symbol(struct op_image *image, struct op_place place);
/* Like op_image_symbol, and sets `alike` to a range of offsets that all have that symbol. */
struct op_symbol op_image_symbol_around(struct op_image *image, struct op_place place,
					struct op_range *alike);
/* Returns a symbol's name as its author would write it. The caller frees it. */
char *op_image_spell(struct op_image *image, const char *name, enum op_demangle how);
/* Returns the file of the static function at `start` if another function has its name, or NULL. */
const char *op_image_source_of(struct op_image *image, uint64_t start);
/* Visits every name that the symbol tables have for the function at `start`. */
void op_image_each_alias(struct op_image *image, uint64_t start, op_function_visitor *visit,
			 void *context);
/*
 * Converts a place to the kind of address that symbols have (place.h). For an ELF image, it returns
 * 0 if the offset is not loaded, and the offset itself if the file is missing.
 */
uint64_t op_image_address(struct op_image *image, struct op_place place);
/*
 * Returns the variable at a data offset (libdb/format/labels.h) in an ELF image. Its name is NULL
 * if there is none. `*is_inside` is false if the file is known to load nothing there.
 */
struct op_symbol op_image_variable(struct op_image *image, uint64_t offset, bool *is_inside);
/* Converts a data offset to an ELF address. Call op_image_variable first. */
uint64_t op_image_data_address(const struct op_image *image, uint64_t offset);
/* Visits the function symbols of the image's ELF file and of its debug file. */
void op_image_each_function(struct op_image *image, op_function_visitor *visit, void *context);
/* Returns why the image has no file to read names from, or NULL if it has one. */
const char *op_image_problem(struct op_image *image);
/* Returns why the end of a JIT's map is missing, or NULL if it is whole. */
const char *op_image_map_problem(struct op_image *image);
/*
 * Like op_image_problem, and if only an ELF image's names are left, it says so and how to get the
 * file.
 */
const char *op_image_code_problem(struct op_image *image);
/* Has debuginfod download the debug file into its cache, for later reports. Returns whether it has.
 */
bool op_image_fetch_debug(struct op_image *image);
/* Appends a names index (libdb/images/names.h) with all of an ELF image's names, wherever from. */
struct op_error *op_image_encode_names(struct op_image *image, struct op_buffer *out);

/*
 * Returns the source line of an address. `near` is any place in the same function; its time tells
 * which of a JIT's functions at that address is meant.
 */
struct op_location op_image_location(struct op_image *image, struct op_place near,
				     uint64_t address);
/*
 * Returns the line at which the function that holds `place` begins. The line is the function's own,
 * even if the function starts with inlined code.
 */
struct op_location op_image_entry_location(struct op_image *image, struct op_place place);
/* Whether the image has DWARF or a jitdump, from which source lines can come. */
bool op_image_has_lines(struct op_image *image);

/*
 * Fills `scopes` with the function at an address of an ELF image, and then the calls inlined there,
 * outermost first. Returns how many, or 0 if the line or any inlined call is unknown.
 */
size_t op_image_scopes(struct op_image *image, uint64_t elf_vaddr,
		       struct op_scope scopes[OP_MOST_INLINES + 1]);

/* Fills `chain` with the calls inlined at a place, innermost first. Returns how many. */
size_t op_image_inlines(struct op_image *image, struct op_place place,
			struct op_inline chain[OP_MOST_INLINES]);

/* A function's machine code. */
struct op_code {
	struct op_cursor bytes; /* It is empty if the code is not available. */
	uint16_t machine;	/* An EM_* value of <elf.h>. */
	const char *section;	/* The name of the ELF section that holds it. */
	uint64_t bias; /* Add this to an address to get the one that the code was linked for. */
};

/* Returns the code of the whole function that `place` is in. */
struct op_code op_image_code(struct op_image *image, struct op_place place);
/* Returns the function at an address, such as a branch's target. It does not search JIT code. */
struct op_symbol op_image_symbol_at(struct op_image *image, uint64_t address);
/* Returns the owner of the file outside the session that the image's lines come from, or 0. */
uint32_t op_image_debug_owner(struct op_image *image);

/* A file outside the session that an image's names or lines come from. */
struct op_outside_file {
	const char *path; /* Where it was found. This and `fd` are borrowed from the image. */
	int fd;
	char *place; /* The path under a --root at which it would be found. The caller frees it. */
};

#define OP_MOST_OUTSIDE_FILES 4
/* For an archive: fills in `files`, and returns their number. */
size_t op_image_outside_files(struct op_image *image,
			      struct op_outside_file files[OP_MOST_OUTSIDE_FILES]);
