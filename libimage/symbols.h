/*
 * Internal to libimage: the functions and variables of one ELF file. Functions come from its symbol
 * tables, a debug file, Go's function table, the stubs of its procedure linkage table (PLT) and its
 * unwind information. All addresses are ELF addresses.
 *
 * A lookup also gives `alike`, a range of addresses that all have the same answer, so that the
 * caller can cache it. Each comparison on the way narrows that range.
 */
#pragma once

#include "libdb/images/names.h"
#include "libimage/file/elf_file.h"
#include "libimage/place.h"
#include "libutil/intern.h"
#include "libutil/text.h"

/* Moves one end of a range that holds `address` to `boundary`, if that shortens it. */
static inline void op_range_narrow(struct op_range *range, uint64_t address, uint64_t boundary)
{
	if (boundary <= address)
		range->start = OP_MAX(range->start, boundary);
	else
		range->end = OP_MIN(range->end, boundary);
}

/*
 * Counts the items of a sorted vector whose `start` is at or before `address`, and narrows `alike`
 * to the addresses that give the same count.
 */
#define OP_COUNT_AND_NARROW(vec, address, alike)                                                   \
	({                                                                                         \
		size_t count_ = OP_COUNT_UP_TO(vec, address);                                      \
		if (count_)                                                                        \
			op_range_narrow(alike, address, (vec).at[count_ - 1].start);               \
		if (count_ < (vec).len)                                                            \
			op_range_narrow(alike, address, (vec).at[count_].start);                   \
		count_;                                                                            \
	})

/* Whether `address` is before `end`. Narrows `alike` to the addresses on the same side. */
static inline bool op_is_before(uint64_t address, uint64_t end, struct op_range *alike)
{
	op_range_narrow(alike, address, end);
	return address < end;
}

struct op_ranges {
	struct op_range *at;
	size_t len, cap;
};

/* The bits of a symbol's rank. A names index stores them. */
enum { OP_RANK_SIZED = 8, OP_RANK_NOT_WEAK = 4, OP_RANK_GLOBAL = 2, OP_RANK_FUNCTION = 1 };

/* One function. Its name is borrowed. */
struct op_symbol_entry {
	uint64_t start, end;
	const char *name;
	const char *source; /* The file of a static function, or NULL. Use op_symbols_source_of. */
	/* The position, plus one, of an earlier symbol that covers this one's start; or 0. */
	uint32_t enclosing;
	uint8_t rank;  /* It helps to choose among symbols at one address. */
	bool is_sized; /* If it is false, `end` is only an upper bound. */
};

struct op_symbols {
	/* Functions and PLT stubs, sorted by address. */
	OP_VEC(struct op_symbol_entry) entries, stubs;
	OP_VEC(struct op_indirect_stub) indirect_stubs;
	struct op_strings made_names;	/* It owns the stubs' names and numbered files. */
	const struct op_elf_file *code; /* It is NULL if an index stands in for the file. */
	struct op_ranges frames; /* The extents of the functions that have unwind information. */
	bool has_frames;	 /* Whether `frames` has been read yet. */
	bool has_namesakes;	 /* Whether functions with the same name have been looked for. */
};

/* Where symbols come from: an ELF file, its names index, or, if both are NULL, nowhere. */
struct op_symbol_source {
	const struct op_elf_file *file;
	const struct op_names *names;
};

/*
 * Fills a zeroed `symbols`. `own` is the binary itself, and `extra` has more symbols for it. Both
 * are borrowed.
 */
void op_symbols_load(struct op_symbols *symbols, struct op_symbol_source own,
		     struct op_symbol_source extra);
/* Returns the function at an address, and sets `alike`. */
struct op_symbol op_symbols_find(struct op_symbols *symbols, uint64_t elf_vaddr,
				 struct op_range *alike);
/* Does the same, and gives the flags that a names index stores for the answer. */
struct op_symbol op_symbols_classify(struct op_symbols *symbols, uint64_t elf_vaddr,
				     struct op_range *alike, uint8_t *flags);
/* These two are in aliases.c. The first is negative if `a` is the better name to show. */
int op_compare_aliases(const struct op_symbol_entry *a, const struct op_symbol_entry *b);
/* Returns the file of the static function at `start` if another function has its name, or NULL. */
const char *op_symbols_source_of(struct op_symbols *symbols, uint64_t start);
void op_symbols_deinit(struct op_symbols *symbols);
/* Visits the defined functions of each of the file's symbol tables. */
void op_elf_each_function(const struct op_elf_file *file, op_function_visitor *visit,
			  void *context);
/* `source` is the source file that a local symbol is listed under. */
typedef void op_symbol_visitor(void *context, const char *name, const GElf_Sym *symbol,
			       const char *source);
/* Visits the defined symbols of .symtab. */
void op_elf_each_symbol(const struct op_elf_file *file, op_symbol_visitor *visit, void *context);
/* Finds the value of a symbol of any type. Returns false if no symbol has the name. */
bool op_elf_symbol_value(const struct op_elf_file *file, const char *name, uint64_t *value);

/* The variables of one ELF file. A zeroed structure is empty. The owner frees `entries.at`. */
struct op_variables {
	OP_VEC(struct op_symbol) entries;
	struct op_range loaded; /* The extent of the file's loaded segments. */
	uint64_t bias;		/* Add this to a data offset to get an ELF address. */
	bool has_one_bias;	/* If its code segments differ in bias, no variable is named. */
	bool is_loaded;		/* Whether op_variables_load has run. */
};

/* Reads the variables of both sources, which are borrowed. */
void op_variables_load(struct op_variables *variables, struct op_symbol_source own,
		       struct op_symbol_source extra);
/* Returns the variable at a data offset. `*is_inside` says whether the offset is in `loaded`. */
struct op_symbol op_variables_find(const struct op_variables *variables, uint64_t offset,
				   bool *is_inside);

/* Lists the PLT stubs of `code` in `stubs` and `indirect_stubs`. This and the next are in plt.c. */
void op_symbols_add_stubs(struct op_symbols *symbols);
/* Adds the indirect stubs whose resolvers are in `entries` to `stubs`, and sorts those. */
void op_symbols_name_indirect_stubs(struct op_symbols *symbols);
/*
 * Adds the extent of each function in .eh_frame to `ranges`, and sorts them. It is in eh_frame.c.
 */
void op_eh_frame_ranges(const struct op_elf_file *file, struct op_ranges *ranges);
