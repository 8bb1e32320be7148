/*
 * A names index holds what is needed to symbolize one ELF file without that file: the bounds and
 * names of its functions and variables, and what finds its separate debug file. It is a small run
 * of blocks in images/, named for the image's `kept` name plus OP_NAMES_SUFFIX. libimage builds
 * it. This codec uses no ELF library and checks every number, so the daemon may read an index.
 */
#pragma once

#include "libdb/format/block.h"

#define OP_NAMES_SUFFIX ".names"
#define OP_MOST_INDEX_BYTES (128 * OP_MIB)
#define OP_MOST_NAMED_RANGES (1U << 22)

/* The bits of a range's flags. The numbers are stored. */
enum {
	OP_RANGE_RANK = 15, /* The mask of its symbol's rank among aliases (libimage/symbols.c). */
	OP_RANGE_SYMBOL = 16, /* A symbol covers it. Otherwise only unwind information does. */
	OP_RANGE_STUB = 32,   /* The symbol is a stub in the procedure linkage table. */
};

/* Bytes of the file that all belong to one function. A nested symbol splits the outer function. */
struct op_named_range {
	uint32_t offset, size;
	uint32_t lead;		/* How many bytes before `offset` the function starts. */
	uint32_t function_size; /* The size of the whole function. */
	uint32_t name;		/* The name's position in `text`. It is "" if there is no symbol. */
	uint8_t flags;
};

struct op_named_variable {
	uint64_t start, end; /* ELF addresses. */
	uint32_t name;	     /* The name's position in `text`. */
};

/* A stub that calls an indirect function, and so takes its name from that function's resolver. */
struct op_indirect_stub {
	uint64_t start, end, resolver; /* ELF addresses. */
};

/* A static function that has the name of another function in the binary. */
struct op_namesake {
	uint64_t start;	 /* An ELF address. */
	uint32_t source; /* The position of its source file's name in `sources`. */
};

/* What the search for a separate debug file has to know of the binary. */
struct op_debug_clues {
	bool has_symbol_table; /* It has a .symtab, so a debug file would add no names. */
	bool has_text;	       /* It has a .text section, with this address and size: */
	uint64_t text_vaddr, text_size;
	char link[256]; /* The file name in .gnu_debuglink, or "". */
	uint32_t link_crc;
};

/* A decoded index. A zeroed one is empty. */
struct op_names {
	struct op_elf layout;
	struct op_debug_clues clues;
	OP_VEC(struct op_named_range) ranges;	    /* They are sorted and disjoint. */
	OP_VEC(struct op_named_variable) variables; /* They are sorted by start. */
	OP_VEC(struct op_indirect_stub) indirect_stubs;
	uint64_t loaded_start, loaded_end; /* The ELF addresses that the file occupies in memory. */
	uint64_t data_bias;		   /* It turns the offset of data into an ELF address. */
	bool has_data_bias;		   /* If this is false, no variable can be named. */
	/* One name, with its NUL, for each range and then for each variable, in their order. */
	struct op_buffer text;
	OP_VEC(struct op_namesake) namesakes; /* They are sorted by start. */
	struct op_buffer sources;
};

void op_names_deinit(struct op_names *names);
/* Appends a name to `text`, and returns its position. */
uint32_t op_names_add_text(struct op_names *names, const char *name);
/* Adds a namesake, which must start after those before it. */
void op_names_add_source(struct op_names *names, uint64_t start, const char *source);
/* Returns the source file of the namesake that starts at an ELF address, or NULL. */
const char *op_names_source_of(const struct op_names *names, uint64_t start);
/* Returns how many ranges start at or before `offset`. Only the last of them can hold it. */
size_t op_names_count_up_to(const struct op_names *names, uint64_t offset);

/* Appends the bytes of an index file. It fails if there are too many symbols for the format. */
struct op_error *op_names_encode(const struct op_names *names, struct op_buffer *out);
/*
 * These two fill a zeroed `names`, which the caller releases even after an error. The errnum is
 * EBADMSG for a damaged index, and ENOENT for a missing one.
 */
struct op_error *op_names_decode(struct op_cursor bytes, struct op_names *names);
struct op_error *op_names_read(int images_dir, const char *kept, struct op_names *names);
/* Checks an index's checksums, and that no block is missing. It decompresses nothing. */
struct op_error *op_names_check(struct op_cursor bytes);

/* File offsets from `start` up to `end`, which all give the same symbol. */
struct op_function_range {
	uint32_t start, end;
};

/* The ranges of an index without their names, sorted and disjoint. The owner frees `at`. */
struct op_function_ranges {
	struct op_function_range *at;
	size_t len, cap;
};

/* Fills an empty `ranges` from the index of an ELF image. It fails as `op_names_read` does. */
struct op_error *op_function_ranges_read(int images_dir, const struct op_image_info *image,
					 struct op_function_ranges *ranges);
/* Returns the range that holds a file offset, or NULL if the offset is in no known function. */
const struct op_function_range *op_function_ranges_find(const struct op_function_ranges *ranges,
							uint64_t offset);
