/*
 * Reads what stripping leaves in a 64-bit ELF file: its dynamic symbols, the starts of its
 * functions and its constant data. The file is untrusted, so it is read in bounded pieces and never
 * mapped.
 */
#pragma once

#include "libelfid/eh_frame_hdr.h"
#include "libelfid/elfid.h"
#include "libutil/buffer.h"

/* A range of ELF addresses. It is all zeros if there is none. */
struct op_extent {
	uint64_t start, end;
};

struct op_exports {
	int fd; /* It is borrowed. */
	struct op_elf elf;
	struct op_fde_table functions;
	struct op_buffer symbols, names, unwind_index; /* The file's own tables. */
};

/* The caller calls `op_exports_deinit`, even if this returns false. */
bool op_exports_read(int fd, struct op_exports *file);
void op_exports_deinit(struct op_exports *file);

/* Returns the extent of a symbol that the file defines. */
struct op_extent op_exports_find(const struct op_exports *file, const char *name);
/* Calls `visit` for each symbol that the file defines. */
typedef void op_export_visitor(void *context, const char *name, struct op_extent extent);
void op_exports_each(const struct op_exports *file, op_export_visitor *visit, void *context);
/* Appends the file's bytes for an address, or returns false. The size is at most 32 MB. */
bool op_exports_bytes(const struct op_exports *file, uint64_t elf_vaddr, uint64_t size,
		      struct op_buffer *out);
/* Returns the number of 1 to 8 bytes at an address, or 0 if the file has no bytes for it. */
uint64_t op_exports_number(const struct op_exports *file, uint64_t elf_vaddr, size_t size);

/*
 * Shows `visit` the loaded segments, or only those of data, in pieces. Each piece but a segment's
 * last is followed by OP_SCAN_OVERLAP bytes of the next. It stops when `visit` returns true.
 */
#define OP_SCAN_OVERLAP 64
typedef bool op_piece_visitor(void *context, struct op_cursor piece, size_t size);
void op_exports_scan(const struct op_exports *file, bool with_code, op_piece_visitor *visit,
		     void *context);
