/*
 * Finds an ELF file that is stored whole inside another file, at a page boundary, so that it can be
 * mapped from there. Application packages hold their libraries in this way.
 */
#include "librecord/capture/files.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <elf.h>
#include <sys/sendfile.h>

#define PAGE_BYTES 4096
#define MOST_EMBEDDED_BYTES (64 * OP_MIB)
/*
 * The search and the copy hold the recorder up, and the copy takes memory until the next sweep.
 * They are paid for in time, at 6.7 MB a second, of which 20 seconds may be spent ahead.
 */
#define NS_PER_BYTE 150
#define MOST_AHEAD_NS (20 * OP_SECOND)

bool op_files_may_search(const struct op_files *files)
{
	return files->searches_paid_ns < op_now_ns() + MOST_AHEAD_NS;
}

static void charge(struct op_files *files, uint64_t bytes)
{
	files->searches_paid_ns =
		OP_MAX(files->searches_paid_ns, op_now_ns()) + bytes * NS_PER_BYTE;
}

/* Returns the size of the 64-bit ELF file that starts at `start`, or 0 if none does. */
static uint64_t elf_size_at(int fd, uint64_t start)
{
	Elf64_Ehdr header;

	if (!op_read_at(fd, &header, sizeof header, start) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shoff > MOST_EMBEDDED_BYTES)
		return 0;
	return header.e_shoff + (uint64_t)header.e_shnum * sizeof(Elf64_Shdr);
}

static struct op_object *cut_out(struct op_files *files, const struct op_object *container, int fd,
				 uint64_t start, uint64_t size)
{
	OP_AUTO_FREE char *path = op_format("%s!0x%" PRIx64, container->path, start);
	uint64_t key =
		op_mix(op_mix(op_hash_bytes(path, strlen(path)), container->seen.st_ino),
		       op_mix(container->seen.st_dev, op_timespec_ns(container->seen.st_ctim)));
	struct op_object *object = op_files_cached(files, key, path);

	if (object && object->wanted)
		return op_object_share(object);
	/* A copy of a sparse file would take far more room than its owner gave it. */
	if ((uint64_t)container->seen.st_blocks * 512 < size / 8)
		return NULL;
	charge(files, size);
	OP_AUTO_CLOSE int copy = op_memory_file("", 0);

	if (sendfile(copy, fd, &(off_t){ (off_t)start }, size) != (ssize_t)size)
		return NULL;
	object = op_object_new(OP_IMAGE_ELF, path);
	object->origin = container->origin;
	fstat(copy, &object->seen);
	object->fd = op_take_fd(&copy);
	files->held++;
	op_image_store_keep(files->store, object, OP_KEEP_AT_ONCE);
	return op_files_cache(files, key, object);
}

bool op_files_find_embedded(struct op_files *files, const struct op_mapper *by,
			    struct op_mapping *mapping, uint64_t address)
{
	const struct op_object *container = mapping->object;
	uint64_t offset = op_mapping_offset(mapping, address);

	if (files->import || op_starts_with(container->path, "/memfd:"))
		return false;
	OP_AUTO_CLOSE int root = -1;
	OP_AUTO_CLOSE int path_fd =
		container->fd >= 0
			? -1
			: op_open_mapped(files->own_root, by,
					 &(struct op_mmap){ .start = mapping->start,
							    .size = mapping->end - mapping->start,
							    .device = container->seen.st_dev,
							    .inode = container->seen.st_ino },
					 container->path, true, &root);
	OP_AUTO_CLOSE int fd = op_reopen(container->fd >= 0 ? container->fd : path_fd);
	struct stat now;

	if (fd < 0 || fstat(fd, &now) || !op_same_file_state(&now, &container->seen))
		return false;
	for (uint64_t start = offset / PAGE_BYTES * PAGE_BYTES;
	     start && offset - start < MOST_EMBEDDED_BYTES; start -= PAGE_BYTES) {
		uint64_t size = elf_size_at(fd, start);

		charge(files, PAGE_BYTES / 4);
		if (offset - start >= size)
			continue;
		/* The mapping is narrowed to the embedded file, if it has more than that. */
		uint64_t before = OP_MIN(offset - start, address - mapping->start);

		mapping->object = cut_out(files, container, fd, start, size);
		mapping->end = OP_MIN(mapping->end, address + (start + size - offset));
		mapping->start = address - before;
		mapping->file_offset = offset - start - before;
		return mapping->object;
	}
	return false;
}
