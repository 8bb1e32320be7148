/* Internal to libimage: the functions of one ELF file, from every source that tells of them. */
#pragma once

#include "libimage/elf_file.h"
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

/* OP_COUNT_UP_TO, for items that begin as a range does. Narrows `alike` to where it holds. */
#define OP_COUNT_AND_NARROW(vec, address, alike)                                                   \
	({                                                                                         \
		size_t count_ = OP_COUNT_UP_TO(vec, address);                                      \
		if (count_)                                                                        \
			op_range_narrow(alike, address, (vec).at[count_ - 1].start);               \
		if (count_ < (vec).len)                                                            \
			op_range_narrow(alike, address, (vec).at[count_].start);                   \
		count_;                                                                            \
	})

/* Whether `address` is before `end`. Narrows `alike` likewise. */
static inline bool op_is_before(uint64_t address, uint64_t end, struct op_range *alike)
{
	op_range_narrow(alike, address, end);
	return address < end;
}

struct op_ranges {
	struct op_range *at;
	size_t len, cap;
};

struct op_symbol_entry {
	uint64_t start, end;
	const char *name;
	/* the number, plus one, of a symbol that reaches past this one's start */
	uint32_t enclosing;
	uint8_t rank;  /* among symbols at one address, the highest is used */
	bool is_sized; /* otherwise `end` is only a limit */
};

struct op_symbols {
	OP_VEC(struct op_symbol_entry) entries, stubs;
	struct op_strings made_names;
	const struct op_elf_file *code;
	struct op_ranges frames; /* the functions that have unwind information */
	bool has_frames;
};

/* `extra`, which may be NULL, is another file with symbols for `code`. Both are borrowed. */
void op_symbols_load(struct op_symbols *symbols, const struct op_elf_file *code,
		     const struct op_elf_file *extra);
/* Sets `alike` to the addresses around this one that have the same answer. */
struct op_symbol op_symbols_find(struct op_symbols *symbols, uint64_t elf_vaddr,
				 struct op_range *alike);
void op_symbols_deinit(struct op_symbols *symbols);
void op_elf_each_function(const struct op_elf_file *file, op_function_visitor *visit,
			  void *context);
/* Visits the defined symbols of .symtab. `source` is the file that a local one is listed under. */
typedef void op_symbol_visitor(void *context, const char *name, const GElf_Sym *symbol,
			       const char *source);
void op_elf_each_symbol(const struct op_elf_file *file, op_symbol_visitor *visit, void *context);
/* The value of any symbol, by name. */
bool op_elf_symbol_value(const struct op_elf_file *file, const char *name, uint64_t *value);

/* The data of one ELF file. Zeroed is empty; free `entries`. */
struct op_variables {
	OP_VEC(struct op_symbol) entries;
	struct op_range loaded; /* ELF addresses */
	uint64_t bias;		/* from an offset beside the code to an ELF address */
	bool is_loaded;
};

void op_variables_load(struct op_variables *variables, const struct op_elf_file *code,
		       const struct op_elf_file *extra);
struct op_symbol op_variables_find(const struct op_variables *variables, uint64_t offset,
				   bool *is_inside);

/* In plt.c: lists NAME@plt for each stub. The entries must be sorted. */
void op_symbols_add_stubs(struct op_symbols *symbols);
/* In eh_frame.c: sorted. */
void op_eh_frame_ranges(const struct op_elf_file *file, struct op_ranges *ranges);
