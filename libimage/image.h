/*
 * From an offset in an image to its function, source line, inline chain and instructions.
 *
 * Nothing is guessed: an offset that no symbol certainly covers comes back unnamed, with a reason,
 * and no file is used unless it is the recorded one or its debug file. Files are opened when first
 * needed. Strings are borrowed for the life of the image. Not thread-safe.
 */
#pragma once

#include "libimage/place.h"
#include "libimage/search.h"

struct op_image;

/* Never fails: what is wrong shows as unnamed symbols. `info`'s strings are borrowed. */
struct op_image *op_image_open(const struct op_image_info *info, struct op_search *search);
/* Takes in the vmlinux and the time of change that a later entry of the same image gives. */
void op_image_update(struct op_image *image, const struct op_image_info *info);
void op_image_close(struct op_image *image); /* Accepts NULL. */

struct op_symbol op_image_symbol(struct op_image *image, struct op_place place);
/* The same, with offsets around the place that certainly have that symbol too. */
struct op_symbol op_image_symbol_around(struct op_image *image, struct op_place place,
					struct op_range *alike);
uint64_t op_image_address(struct op_image *image, struct op_place place);
/*
 * The variable at the place of some data, in an ELF image. Its name is NULL if there is none.
 * `*is_inside` is false if the file is known not to load anything there.
 */
struct op_symbol op_image_variable(struct op_image *image, uint64_t offset, bool *is_inside);
uint64_t op_image_data_address(const struct op_image *image, uint64_t offset); /* After that. */
void op_image_each_function(struct op_image *image, op_function_visitor *visit, void *context);
/* Why there is no file to read, or NULL. */
const char *op_image_problem(struct op_image *image);

/* `near` is any place in the same function: it tells which of a JIT's functions is meant. */
struct op_location op_image_location(struct op_image *image, struct op_place near,
				     uint64_t address);
/*
 * Where the function that `place` is in begins, in its own file even if it opens with inlined code.
 */
struct op_location op_image_entry_location(struct op_image *image, struct op_place place);
bool op_image_has_lines(struct op_image *image);

/* In an ELF image: the function, and then those inlined in it. Returns how many; 0 with no line. */
size_t op_image_scopes(struct op_image *image, uint64_t elf_vaddr,
		       struct op_scope scopes[OP_MOST_INLINES + 1]);

/* The functions that were inlined at a place, innermost first. Returns how many. */
size_t op_image_inlines(struct op_image *image, struct op_place place,
			struct op_inline chain[OP_MOST_INLINES]);

struct op_code {
	struct op_cursor bytes; /* empty if the code is not to be had */
	uint16_t machine;	/* EM_* */
	const char *section;
	uint64_t bias; /* added to an address, it gives the one that the code was linked for */
};

/* The whole function that `place` is in. */
struct op_code op_image_code(struct op_image *image, struct op_place place);
/* The function at an ELF or kernel address, for naming the target of a branch. */
struct op_symbol op_image_symbol_at(struct op_image *image, uint64_t address);
/*
 * Adds the files outside the session that its names and lines come from, and for each the place
 * under a --root at which it would be found.
 */
void op_image_outside_files(struct op_image *image, struct op_list *paths, struct op_list *places);
