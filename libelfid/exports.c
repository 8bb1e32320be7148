#include "libelfid/exports.h"

#include "libutil/file.h"

#include <elf.h>

#define MOST_TABLE_BYTES (32 * OP_MIB)
#define MOST_SCANNED_BYTES (128 * OP_MIB)
#define LONGEST_CHAIN 1024
#define LONGEST_NAME 256 /* A longer name is taken to be empty. */
#define PIECE_BYTES (256 * OP_KIB)

bool op_exports_bytes(const struct op_exports *file, uint64_t elf_vaddr, uint64_t size,
		      struct op_buffer *out)
{
	uint64_t offset;

	if (!size || size > MOST_TABLE_BYTES ||
	    !op_elf_vaddr_to_offset(&file->elf, elf_vaddr, &offset))
		return false;
	OP_RESERVE(*out, out->len + size);
	if (!op_read_at(file->fd, out->at + out->len, size, offset))
		return false;
	out->len += size;
	return true;
}

uint64_t op_exports_number(const struct op_exports *file, uint64_t elf_vaddr, size_t size)
{
	uint64_t offset, number = 0;

	return op_elf_vaddr_to_offset(&file->elf, elf_vaddr, &offset) &&
			       op_read_at(file->fd, &number, size, offset)
		       ? number
		       : 0;
}

/* Returns the number of symbols by the GNU hash table, in which the last chain ends the list. */
static uint64_t count_by_hash(const struct op_exports *file, uint64_t table)
{
	OP_AUTO_FREE struct op_buffer buckets = { 0 };
	uint64_t bucket_count = op_exports_number(file, table, 4),
		 first = op_exports_number(file, table + 4, 4);
	uint64_t at = table + 16 + 8 * op_exports_number(file, table + 8, 4), last = 0;

	op_exports_bytes(file, at, 4 * bucket_count, &buckets);
	for (struct op_cursor in = op_buffer_cursor(&buckets); in.left;) {
		uint64_t start = op_take_u32(&in);

		last = OP_MAX(last, start);
	}
	at += 4 * (bucket_count + last - first);
	for (int i = 0; last && i < LONGEST_CHAIN; i++, at += 4)
		if (op_exports_number(file, at, 4) & 1)
			return last + (uint64_t)i + 1;
	return 0;
}

bool op_exports_read(int fd, struct op_exports *file)
{
	OP_AUTO_FREE struct op_buffer dynamic = { 0 };
	uint64_t values[DT_NUM] = { 0 }, gnu_hash = 0;

	*file = (struct op_exports){ .fd = fd };
	if (op_failed(op_elf_read(fd, &file->elf)) || !file->elf.is_64)
		return false;
	op_exports_bytes(file, file->elf.dynamic.elf_vaddr, file->elf.dynamic.file_size, &dynamic);
	for (struct op_cursor in = op_buffer_cursor(&dynamic); in.left;) {
		uint64_t tag = op_take_u64(&in), value = op_take_u64(&in);

		if (tag < DT_NUM)
			values[tag] = value;
		gnu_hash = tag == DT_GNU_HASH ? value : gnu_hash;
	}
	uint64_t count = gnu_hash ? count_by_hash(file, gnu_hash)
				  : op_exports_number(file, values[DT_HASH] + 4, 4);

	op_exports_bytes(file, file->elf.unwind_index.elf_vaddr, file->elf.unwind_index.file_size,
			 &file->unwind_index);
	file->functions = op_fde_table_open(op_buffer_cursor(&file->unwind_index),
					    file->elf.unwind_index.elf_vaddr);
	return op_exports_bytes(file, values[DT_SYMTAB], count * sizeof(Elf64_Sym),
				&file->symbols) &&
	       op_exports_bytes(file, values[DT_STRTAB], values[DT_STRSZ], &file->names);
}

void op_exports_deinit(struct op_exports *file)
{
	free(file->symbols.at);
	free(file->names.at);
	free(file->unwind_index.at);
}

void op_exports_each(const struct op_exports *file, op_export_visitor *visit, void *context)
{
	for (struct op_cursor in = op_buffer_cursor(&file->symbols); in.left;) {
		Elf64_Sym symbol;

		op_take_into(&in, &symbol, sizeof symbol);
		struct op_cursor name =
			op_cursor_from(op_buffer_cursor(&file->names), symbol.st_name);

		name.left = OP_MIN(name.left, LONGEST_NAME);
		if (symbol.st_shndx)
			visit(context, op_take_cstring(&name),
			      (struct op_extent){ symbol.st_value,
						  symbol.st_value + symbol.st_size });
	}
}

struct search {
	const char *name;
	struct op_extent found;
};

static void compare_name(void *context, const char *name, struct op_extent extent)
{
	struct search *search = context;

	if (!strcmp(name, search->name))
		search->found = extent;
}

struct op_extent op_exports_find(const struct op_exports *file, const char *name)
{
	struct search search = { .name = name };

	op_exports_each(file, compare_name, &search);
	return search.found;
}

void op_exports_scan(const struct op_exports *file, bool with_code, op_piece_visitor *visit,
		     void *context)
{
	OP_AUTO_FREE struct op_buffer piece = { 0 };
	uint64_t total = 0;

	for (size_t i = 0; i < file->elf.segment_count; i++) {
		const struct op_elf_segment *segment = &file->elf.segments[i];

		for (uint64_t at = -segment->elf_vaddr % 8;
		     at < segment->file_size && (with_code || !segment->executable);
		     at += PIECE_BYTES) {
			uint64_t left = segment->file_size - at;

			piece.len = 0;
			total += PIECE_BYTES;
			if (total > MOST_SCANNED_BYTES ||
			    !op_exports_bytes(file, segment->elf_vaddr + at,
					      OP_MIN(left, PIECE_BYTES + OP_SCAN_OVERLAP),
					      &piece) ||
			    visit(context, op_buffer_cursor(&piece), OP_MIN(left, PIECE_BYTES)))
				return;
		}
	}
}
