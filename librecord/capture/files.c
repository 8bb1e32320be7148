#include "librecord/capture/files.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <elf.h>
#include <fnmatch.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#define DELETED " (deleted)"
/* With more objects than this, a sweep also forgets unused files that have been copied. */
#define MOST_CACHED_OBJECTS 4096
#define MOST_EAGER_BACKLOG 16	  /* The most copies that may be queued with OP_KEEP_AT_ONCE. */
#define RETRY_NS (60 * OP_SECOND) /* A failed copy is tried again after this long. */
#define REOPEN_RETRY_NS (200 * OP_MS)
#define MOST_VDSO_BYTES (64 * OP_KIB)
/*
 * A program that was just built may soon be overwritten. A file within these limits on age and size
 * is therefore copied when it is mapped, before its first sample.
 */
#define YOUNG_NS (3600 * OP_SECOND)
#define YOUNG_MOST_BYTES (32 * OP_MIB)

void op_files_init(struct op_files *files, const struct op_session *session,
		   struct op_image_store *store, struct op_import *import)
{
	*files = (struct op_files){ .store = store,
				    .keeper = session->keeper,
				    .images_dir = session->images,
				    .import = import,
				    .own_root = open("/", O_PATH | O_CLOEXEC) };
	struct rlimit limit = { 1024, 1024 };

	getrlimit(RLIMIT_NOFILE, &limit);
	files->most_held = limit.rlim_cur / 4;
	op_audience_init(&files->audience, session->readers);
}

static void release(void *object)
{
	op_object_release(object);
}

void op_files_deinit(struct op_files *files)
{
	op_map_destroy(&files->by_key, release);
	op_object_release(files->own_vdso);
	op_close_at(&files->own_root);
	free(files->audience.groups.at);
}

bool op_files_allow(const struct op_files *files, struct op_object *object)
{
	if (files->only_images && !object->passes_filter) {
		object->passes_filter = -1;
		OP_EACH (pattern, *files->only_images)
			if (!strcmp(*pattern, object->path) ||
			    !fnmatch(*pattern,
				     strchr(*pattern, '/') ? object->path
							   : op_base_name(object->path),
				     0))
				object->passes_filter = 1;
	}
	return object->passes_filter >= 0;
}

bool op_is_anonymous(const char *path)
{
	return *path != '/' || op_starts_with(path, "//anon") ||
	       op_starts_with(path, "/dev/zero") || op_starts_with(path, "/anon_hugepage") ||
	       op_starts_with(path, "/SYSV");
}

char *op_mapped_path(const struct op_mmap *map)
{
	return op_memdup(map->path,
			 strlen(map->path) -
				 (op_ends_with(map->path, DELETED) ? strlen(DELETED) : 0));
}

int op_files_open_growing(const struct op_files *files, const struct op_mapper *by,
			  const struct op_mmap *map)
{
	OP_AUTO_CLOSE int root = -1;

	return op_open_mapped(files->own_root, by, map, map->path, true, &root);
}

struct op_object *op_files_adopt(struct op_files *files, const char *path, int root, int *fd)
{
	struct op_object *object = op_object_new(OP_IMAGE_ELF, path);

	fstat(*fd, &object->seen);
	object->origin =
		op_origin_of(&files->audience, root < 0 ? files->own_root : root, path, *fd);
	object->fd = op_take_fd(fd);
	if (files->on_new_object)
		files->on_new_object(object);
	return object;
}

/* Makes an object from a copy of the vDSO that a thread has mapped at `start`. */
static struct op_object *vdso_from(uint32_t tid, uint64_t start, uint64_t size)
{
	uint8_t bytes[MOST_VDSO_BYTES];

	if (size > sizeof bytes || !op_proc_read_memory(tid, start, bytes, size))
		return op_object_unnamed("[vdso]",
					 "the process ended before its vDSO could be read");
	struct op_object *object = op_object_new(OP_IMAGE_ELF, "[vdso]");

	object->fd = op_memory_file(bytes, size);
	object->origin.public = true;
	/* Another process could have modified its vDSO, so the copy must not pass for root's. */
	if (tid != (uint32_t)getpid())
		object->origin.owner_uid = OP_NOBODY;
	fstat(object->fd, &object->seen);
	return object;
}

struct op_object *op_files_own_vdso(struct op_files *files)
{
	uint64_t start = getauxval(AT_SYSINFO_EHDR);
	Elf64_Ehdr header;

	if (files->own_vdso)
		return op_object_share(files->own_vdso);
	if (!op_proc_read_memory((uint32_t)getpid(), start, &header, sizeof header))
		header = (Elf64_Ehdr){ .e_shoff = UINT32_MAX };
	files->own_vdso = vdso_from((uint32_t)getpid(), start,
				    header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize);
	return op_object_share(files->own_vdso);
}

/* Tells whether `fd` is the object's file, and has not changed since the object was made. */
static bool is_unchanged(const struct op_object *object, int fd)
{
	struct stat now;

	return fd >= 0 && !fstat(fd, &now) && op_same_file_state(&now, &object->seen) &&
	       op_timespec_ns(now.st_ctim) == op_timespec_ns(object->seen.st_ctim);
}

struct op_object *op_files_cache(struct op_files *files, uint64_t key, struct op_object *object)
{
	struct op_object *old = op_map_put(&files->by_key, key, object);

	/*
	 * Older mappings may still use the displaced object, so it moves to another key, where a
	 * sweep will still find it.
	 */
	while (old)
		old = op_map_put(&files->by_key, key = op_mix(key, (uintptr_t)old), old);
	return op_object_share(object);
}

static struct op_object *find_unnamed(struct op_files *files, uint64_t key, const char *path,
				      const char *problem)
{
	struct op_object *object = op_map_get(&files->by_key, key);

	if (object && object->kind == OP_IMAGE_UNNAMED && !strcmp(object->path, path))
		return op_object_share(object);
	return op_files_cache(files, key, op_object_unnamed(path, problem));
}

struct op_object *op_files_unnamed(struct op_files *files, const char *path, const char *problem)
{
	return find_unnamed(files, op_hash_bytes(path, strlen(path)), path, problem);
}

struct op_object *op_files_kernel_thread(struct op_files *files, const char *comm)
{
	OP_AUTO_FREE char *path = op_format("[%.*s]", (int)strcspn(comm, "/"), comm);
	struct op_object *object = op_files_unnamed(files, path, "it is a thread of the kernel");

	object->is_kernel_thread = true;
	return object;
}

struct op_object *op_files_data_object(struct op_files *files, const char *path)
{
	return find_unnamed(files, ~op_hash_bytes(path, strlen(path)), path,
			    "it was mapped as data");
}

struct op_object *op_files_cached(const struct op_files *files, uint64_t key, const char *path)
{
	struct op_object *known = op_map_get(&files->by_key, key);
	uint64_t failed_ns = known ? __atomic_load_n(&known->failed_ns, __ATOMIC_RELAXED) : 0;

	return known && !strcmp(known->path, path) &&
			       (!failed_ns || op_now_ns() < failed_ns + RETRY_NS)
		       ? known
		       : NULL;
}

static bool is_any_file(void *context, struct op_object *object)
{
	(void)context, (void)object;
	return true;
}

static bool is_worth_keeping_at_once(const struct op_files *files, const struct op_object *object,
				     const struct op_mapper *by)
{
	/* A service leaves out what was just installed, which keeps its package's older times. */
	struct timespec made =
		op_keeper_earns_copies(files->keeper) ? object->seen.st_mtim : object->seen.st_ctim;

	return by->wall_ns && op_timespec_ns(made) + YOUNG_NS > by->wall_ns &&
	       (uint64_t)object->seen.st_size <= YOUNG_MOST_BYTES &&
	       !op_starts_with(object->path, "/memfd:") &&
	       op_image_store_backlog(files->store) < MOST_EAGER_BACKLOG;
}

/* Reopens a file that a sweep closed, through a process that maps it. The range may be empty. */
static void reopen(struct op_files *files, struct op_object *object, uint32_t pid, uint32_t tid,
		   uint64_t start, uint64_t end)
{
	struct op_mmap map = { .start = start,
			       .size = end - start,
			       .device = object->seen.st_dev,
			       .inode = object->seen.st_ino };
	OP_AUTO_CLOSE int root = -1;

	object->fd = op_open_mapped(files->own_root, &(struct op_mapper){ .pid = pid, .tid = tid },
				    &map, object->path, true, &root);
	object->hold = (struct op_hold){ .pid = pid, .address = start };
	files->held += object->fd >= 0;
}

void op_files_hold(struct op_files *files, const struct op_mapping *mapping, uint32_t pid,
		   uint32_t tid, uint64_t time_ns)
{
	struct op_object *object = mapping->object;
	/* A failure through a process that has ended says nothing about another process. */
	bool has_just_failed = object->hold.pid == pid && time_ns < object->hold.retry_ns;

	if (object->kind != OP_IMAGE_ELF || object->is_code_buffer || files->import ||
	    has_just_failed || files->held >= files->most_held)
		return;
	reopen(files, object, pid, tid, mapping->start, mapping->end);
	object->hold.retry_ns = object->fd < 0 ? time_ns + REOPEN_RETRY_NS : 0;
}

static void request_copy(struct op_files *files, struct op_object *object, uint32_t pid,
			 uint32_t tid, enum op_keep_when when)
{
	char magic[SELFMAG];

	if (object->kind == OP_IMAGE_ELF && object->fd < 0 && !files->import)
		reopen(files, object, pid, tid, 0, 0);
	OP_AUTO_CLOSE int fd =
		object->kind == OP_IMAGE_ELF ? op_object_open(object, files->images_dir) : -1;

	object->is_code_buffer = fd >= 0 && op_read_at(fd, magic, sizeof magic, 0) &&
				 memcmp(magic, ELFMAG, SELFMAG) != 0;
	if (object->is_code_buffer || (fd < 0 && op_starts_with(object->path, "/memfd:")))
		object->is_code_buffer = object->wanted = true;
	op_image_store_keep(files->store, object, when);
}

void op_files_keep(struct op_files *files, struct op_object *object, uint32_t pid, uint32_t tid)
{
	request_copy(files, object, pid, tid, OP_KEEP_IN_TURN);
}

/* Tells whether the file must now be held for this mapping, as the earlier one may be gone. */
static bool takes_over(const struct op_object *object, const struct op_mapper *by,
		       const struct op_mmap *map)
{
	return map->executable && (object->hold.unused_ns || (object->hold.pid == by->pid &&
							      object->hold.address != map->start));
}

static struct op_object *find_live(struct op_files *files, const struct op_mapper *by,
				   const struct op_mmap *map, const char *path)
{
	uint64_t name_key = op_mix(op_hash_bytes(path, strlen(path)), map->inode);
	struct op_object *known = op_files_cached(files, op_mix(name_key, map->device), path);

	/*
	 * This shortcut opens nothing. It misses where stat shows another device than the mapping
	 * does, and then the object is found below, after the file is opened.
	 */
	if (known && is_unchanged(known, known->fd) && !takes_over(known, by, map) &&
	    (!by->wall_ns || op_timespec_ns(known->seen.st_ctim) <= by->wall_ns))
		return op_object_share(known);
	/* Closing every file is safe, because each can be reopened at its first sample. */
	if (files->held++ > files->most_held)
		op_files_sweep(files, is_any_file, NULL);

	OP_AUTO_CLOSE int root = -1;
	OP_AUTO_CLOSE int fd = op_open_mapped(files->own_root, by, map, path, false, &root);
	struct stat info;

	if (fd < 0 || fstat(fd, &info))
		return op_files_unnamed(
			files, path,
			geteuid() ? "the file was gone or changed before it could be opened; root "
				    "can read a deleted file, so record with sudo"
				  : "the file was gone, changed or out of reach before it could be "
				    "opened");
	known = op_files_cached(files, op_mix(name_key, info.st_dev), path);
	if (known && is_unchanged(known, fd)) {
		files->held -= known->fd >= 0;
		op_close_at(&known->fd);
		known->fd = op_take_fd(&fd);
		known->hold = (struct op_hold){ .pid = by->pid, .address = map->start };
		return op_object_share(known);
	}
	struct op_object *object = op_files_adopt(files, path, root, &fd);

	object->hold = (struct op_hold){ .pid = by->pid, .address = map->start };
	if (is_worth_keeping_at_once(files, object, by) && op_files_allow(files, object))
		request_copy(files, object, by->pid, by->tid, OP_KEEP_AT_ONCE);
	return op_files_cache(files, op_mix(name_key, info.st_dev), object);
}

struct op_object *op_files_find(struct op_files *files, const struct op_mapper *by,
				const struct op_mmap *map)
{
	bool is_vdso = !strcmp(map->path, "[vdso]");

	if (!is_vdso && op_is_anonymous(map->path))
		return NULL;
	OP_AUTO_FREE char *path = op_mapped_path(map);

	if (files->import)
		return op_files_find_imported(files, by, path, map);
	/* All 64-bit processes have the same vDSO. */
	if (is_vdso)
		return map->start >> 32 ? op_files_own_vdso(files)
					: vdso_from(by->tid, map->start, map->size);
	return find_live(files, by, map, path);
}

struct sweep {
	bool (*is_unused)(void *context, struct op_object *object);
	void *context;
	bool crowded; /* The cache has more than MOST_CACHED_OBJECTS entries. */
	size_t held;  /* It counts the descriptors that stay open. */
};

static bool sweep_object(void *value, void *context)
{
	struct sweep *sweep = context;
	struct op_object *object = value;

	if (object->fd >= 0 && sweep->is_unused(sweep->context, object))
		op_close_at(&object->fd);
	sweep->held += object->fd >= 0;
	/*
	 * A file that has been identified stays in the cache, so that it need not be hashed again.
	 */
	bool drop = __atomic_load_n(&object->references, __ATOMIC_ACQUIRE) == 1 && object->fd < 0 &&
		    (sweep->crowded || !(object->wanted || object->wants_snapshot));

	if (drop)
		op_object_release(object);
	return drop;
}

void op_files_sweep(struct op_files *files,
		    bool (*is_unused)(void *context, struct op_object *object), void *context)
{
	struct sweep sweep = { is_unused, context, files->by_key.len > MOST_CACHED_OBJECTS, 0 };

	op_map_sweep(&files->by_key, sweep_object, &sweep);
	files->held = sweep.held;
}

static bool end_segment_for(void *value, void *unused)
{
	struct op_object *object = value;
	bool drop = __atomic_load_n(&object->references, __ATOMIC_ACQUIRE) == 1;

	(void)unused;
	op_object_retry(object);
	if (drop)
		op_object_release(object);
	return drop;
}

static bool list_binary(void *object, void *binaries)
{
	op_known_binaries_add(binaries, object);
	return false;
}

void op_files_end_window(struct op_files *files)
{
	struct op_known_binaries binaries = { 0 };

	if (!files->keeper)
		return;
	op_map_sweep(&files->by_key, list_binary, &binaries);
	if (files->own_vdso)
		op_known_binaries_add(&binaries, files->own_vdso);
	op_image_store_upkeep(files->store, binaries);
}

void op_files_end_segment(struct op_files *files)
{
	if (files->keeper)
		op_map_sweep(&files->by_key, end_segment_for, NULL);
}
