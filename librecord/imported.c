/*
 * The files of an imported recording. One of this machine's files is used only if its build ID is
 * the recorded one or, where none was recorded, if it is provably the very inode that was mapped.
 */
#include "librecord/files.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

const struct op_build_id *op_import_build_id(const struct op_import *import, const char *path)
{
	return op_map_get(&import->build_ids, op_hash_bytes(path, strlen(path)));
}

static bool has_build_id(int fd, const struct op_build_id *id)
{
	struct op_elf elf;

	return fd >= 0 && !op_failed(op_elf_read(fd, &elf)) && op_build_id_matches(&elf.build_id, id);
}

static bool is_same_inode(int fd, const struct op_mmap *map)
{
	struct stat info;
	long generation = 0;

	if (fd < 0 || fstat(fd, &info) || info.st_ino != map->inode || info.st_dev != map->device)
		return false;
	return !map->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) || (uint32_t)generation == (uint32_t)map->generation;
}

static bool predates(int fd, uint64_t wall_ns)
{
	struct stat info;

	return !fstat(fd, &info) && op_timespec_ns(info.st_ctim) <= wall_ns;
}

/* perf keeps its own copies, by build ID. */
static int open_in_perf_cache(const struct op_build_id *id)
{
	char hex[2 * OP_BUILD_ID_MAX + 1];
	const char *home = getenv("HOME");

	op_hex(hex, id->bytes, id->size);
	OP_AUTO_FREE char *path = op_format("%s/.debug/.build-id/%.2s/%s/elf", home ? home : "", hex, hex + 2);

	return op_open_regular(AT_FDCWD, path, 0);
}

static struct op_object *find_vdso(struct op_files *files, const struct op_build_id *id)
{
	struct op_object *own = op_files_own_vdso(files);

	if (has_build_id(own->fd, id))
		return own;
	op_object_release(own);
	return NULL;
}

static struct op_object *find_file(struct op_files *files, const char *path, const struct op_mmap *map, const struct op_build_id *id)
{
	struct op_import *import = files->import;
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	bool same_inode = !import->foreign && is_same_inode(fd, map);

	import->seen_own_file |= same_inode;
	if (id->size ? has_build_id(fd, id) : same_inode && predates(fd, import->start_wall_ns ? import->start_wall_ns : import->end_wall_ns))
		return op_files_adopt(files, path, -1, &fd);
	op_close_at(&fd);
	fd = id->size ? open_in_perf_cache(id) : -1;
	return has_build_id(fd, id) ? op_files_adopt(files, path, -1, &fd) : NULL;
}

struct op_object *op_files_find_imported(struct op_files *files, const char *path, const struct op_mmap *map)
{
	const struct op_build_id *listed = op_import_build_id(files->import, map->path);
	struct op_build_id id = listed ? *listed : (struct op_build_id){ 0 };
	struct op_cursor own_id = map->build_id;

	if (own_id.left) {
		id = (struct op_build_id){ .size = (uint8_t)own_id.left };
		op_take_into(&own_id, id.bytes, id.size);
	}
	uint64_t key = op_mix(op_hash_bytes(path, strlen(path)), op_hash_bytes(id.bytes, id.size));

	/* perf lists one build ID for a path, even if the file was replaced during the recording. */
	struct op_object *first = op_map_get(&files->by_key, key);
	uint64_t file_key = op_mix(op_mix(key, map->inode), map->generation);
	struct op_object *object = op_map_get(&files->by_key, file_key);

	if (object && !strcmp(object->path, path))
		return op_object_share(object);
	bool was_replaced = false;

	if (*path == '/' && !map->build_id.left && map->inode && !files->import->foreign) {
		OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
		struct stat info;

		/* It then lists the ID of the later file, which this mapping was not of. */
		was_replaced = fd >= 0 && !is_same_inode(fd, map) && !fstat(fd, &info) && info.st_dev == map->device &&
			       predates(fd, files->import->end_wall_ns) && !predates(fd, files->import->start_wall_ns);
	}
	if (was_replaced)
		id.size = 0;
	object = *path == '/' ? find_file(files, path, map, &id) : find_vdso(files, &id);
	if (!object && first && id.size) {
		object = op_object_share(first);
	} else if (!object) {
		object = op_object_unnamed(path, id.size ? "no file with the recorded build ID was found when it was imported"
						 : was_replaced ? "the file was replaced during the recording"
								: "the imported recording has no build ID for it");
		object->kind = id.size ? OP_IMAGE_ELF : OP_IMAGE_UNNAMED;
		object->kept.build_id = id;
		object->is_code_buffer = op_starts_with(path, "/memfd:") && !id.size;
		if (!first && id.size)
			op_map_put(&files->by_key, key, op_object_share(object));
	}
	op_object_release(op_map_put(&files->by_key, file_key, object));
	return op_object_share(object);
}
