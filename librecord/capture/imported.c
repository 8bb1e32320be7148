/*
 * Finds the files that an imported recording mapped. A file on this machine is used only if it has
 * the recorded build ID or, where no build ID was recorded, if it is the same inode that was
 * mapped.
 */
#include "librecord/capture/files.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

const struct op_build_id *op_import_build_id(const struct op_import *import, const char *path)
{
	return op_map_get(&import->build_ids, op_hash_bytes(path, strlen(path)));
}

bool op_import_is_of_this_boot(const struct op_import *import)
{
	return import->seen_own_file && import->is_dated &&
	       import->start_wall_ns > op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME);
}

static bool has_build_id(int fd, const struct op_build_id *id)
{
	struct op_elf elf;

	return fd >= 0 && !op_failed(op_elf_read(fd, &elf)) &&
	       op_build_id_matches(&elf.build_id, id);
}

static bool is_same_inode(int fd, const struct op_mmap *map)
{
	struct stat info;
	long generation = 0;

	if (fd < 0 || fstat(fd, &info) || info.st_ino != map->inode || info.st_dev != map->device)
		return false;
	return !map->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) ||
	       (uint32_t)generation == (uint32_t)map->generation;
}

/* Opens the copy that perf keeps in its build ID cache, or returns -1. */
static int open_in_perf_cache(const struct op_build_id *id)
{
	char hex[2 * OP_BUILD_ID_MAX + 1];
	const char *home = getenv("HOME");

	op_hex(hex, id->bytes, id->size);
	OP_AUTO_FREE char *path =
		op_format("%s/.debug/.build-id/%.2s/%s/elf", home ? home : "", hex, hex + 2);

	return op_open_regular(AT_FDCWD, path, 0);
}

static struct op_object *find_vdso(struct op_files *files, const struct op_build_id *id,
				   bool is_64_bit)
{
	struct op_object *own = op_files_own_vdso(files);

	const struct op_import *import = files->import;
	bool is_this_boot = !import->foreign && op_import_is_of_this_boot(import);

	if (id->size ? has_build_id(own->fd, id) : is_this_boot && is_64_bit)
		return own;
	op_object_release(own);
	return NULL;
}

static struct op_object *find_file(struct op_files *files, const char *path,
				   const struct op_mmap *map, const struct op_build_id *id)
{
	struct op_import *import = files->import;
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	bool same_inode = !import->foreign && is_same_inode(fd, map);

	import->seen_own_file |= same_inode;
	if (id->size ? has_build_id(fd, id) : same_inode)
		return op_files_adopt(files, path, -1, &fd);
	op_close_at(&fd);
	fd = id->size ? open_in_perf_cache(id) : -1;
	return has_build_id(fd, id) ? op_files_adopt(files, path, -1, &fd) : NULL;
}

/* Makes the object for a file that was not found. */
static struct op_object *describe_missing(struct op_files *files, const char *path,
					  const struct op_build_id *id)
{
	if (!id->size) {
		struct op_object *object = op_files_unnamed(
			files, path, "the imported recording has no build ID for it");

		object->is_code_buffer = op_starts_with(path, "/memfd:");
		return object;
	}
	struct op_object *object = op_object_unnamed(
		path, "no file with the recorded build ID was found when it was imported");

	object->kind = OP_IMAGE_ELF; /* A report may still find the file by its build ID. */
	object->kept.build_id = *id;
	return object;
}

/*
 * Tells whether the file may differ from what was mapped. `is_listed` means that the recording's
 * header has a build ID for the path.
 *
 * perf reads those build IDs when it finishes, so for a file that was replaced during the recording
 * it lists the replacement's. For a file that is not listed, any change after the mapping counts.
 * perf also hard-links each file into its cache, which updates the ctime of an unchanged file.
 */
static bool changed_after_mapping(const struct op_import *import, const struct op_object *object,
				  const struct op_mapper *by, const struct op_mmap *map,
				  bool is_listed)
{
	uint64_t changed_ns = op_timespec_ns(object->seen.st_ctim);
	uint64_t mapped_ns = OP_MAX(by->wall_ns, import->start_wall_ns);
	bool only_linked = is_listed && object->seen.st_nlink > 1 &&
			   object->seen.st_ino == map->inode &&
			   op_timespec_ns(object->seen.st_mtim) <= mapped_ns;

	return !import->foreign && !map->build_id.left && *object->path == '/' && !only_linked &&
	       changed_ns > mapped_ns && (!is_listed || changed_ns <= import->end_wall_ns);
}

struct op_object *op_files_find_imported(struct op_files *files, const struct op_mapper *by,
					 const char *path, const struct op_mmap *map)
{
	const struct op_build_id *listed = op_import_build_id(files->import, map->path);
	struct op_build_id id = listed ? *listed : (struct op_build_id){ 0 };
	struct op_cursor own_id = map->build_id;

	if (own_id.left) {
		id = (struct op_build_id){ .size = (uint8_t)own_id.left };
		op_take_into(&own_id, id.bytes, id.size);
	}
	uint64_t key = op_mix(op_hash_bytes(path, strlen(path)),
			      id.size ? op_hash_bytes(id.bytes, id.size)
				      : op_mix(op_mix(map->inode, map->generation),
					       *path != '/' && map->start >> 32));
	struct op_object *object = op_map_get(&files->by_key, key);

	if (!object || strcmp(object->path, path) != 0) {
		object = *path == '/' ? find_file(files, path, map, &id)
				      : find_vdso(files, &id, map->start >> 32);
		if (!object)
			object = describe_missing(files, path, &id);
		op_object_release(op_map_put(&files->by_key, key, object));
	}
	if (changed_after_mapping(files->import, object, by, map, listed))
		return op_files_unnamed(files, path, "the file was replaced after it was mapped");
	return op_object_share(object);
}
