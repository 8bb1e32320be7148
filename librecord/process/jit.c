#include "librecord/process/jit.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define MOST_LOGGED_BYTES (256 * OP_MIB) /* The limit for one process's log. */
#define MOST_TICKS (1U << (64 - OP_JIT_ADDRESS_BITS))
#define FILE_TIME_STEP_NS (10 * OP_MS) /* A file's timestamps may lag this far behind. */
#define TAIL_SIZE 512
#define RETRY_NS OP_MINUTE /* A new log starts this long after a piece could not be stored. */

/* A perf map or a jitdump file, which is copied as it grows. */
struct followed {
	char *path; /* It is NULL until the file is found. */
	int fd;	    /* It is -1 while the file is not open. */
	/* The process does not keep the file open, so the recorder opens it for each poll. */
	bool is_transient;
	int process_fd; /* The descriptor by which the process last had the file open. */
	uint8_t flags;	/* The set of enum op_jit_piece that all its pieces have. */
	struct op_origin origin;
	struct stat found; /* The state of the file when `origin` was worked out. */
	/* A live perf map does not use the other fields. */
	uint64_t copied;      /* How many of its bytes have been handled. */
	uint64_t modified_ns; /* Its mtime at the last poll. */
	/* The hash of the last TAIL_SIZE bytes before `copied`. It reveals a rewritten file. */
	uint64_t tail_hash;
};

struct op_jit {
	struct op_files *files;
	uint32_t pid, inner_pid, uid; /* See struct op_task_status. */
	/*
	 * The process's root directory and its mount namespace, or -1. A JVM writes its perf map as
	 * it exits, and these two still lead to its /tmp then. Holding /tmp would keep that busy.
	 */
	int root, mounts;
	uint64_t born_ns, polled_ns, logged_bytes;
	struct followed map, dump;
	struct op_perf_map *contents; /* Those of `map`. It is NULL until they are first read. */
	struct op_mmap dump_mapping;  /* It leads to `dump` again. Its size is 0 if it does not. */
	/*
	 * The first of the objects that share the log. The store appends through this object, and
	 * reports failures in it.
	 */
	struct op_object *first;
	struct op_object *log; /* The object for new samples. It is NULL until the first sample. */
	/* The time that samples are given for as long as the files do not change. */
	uint64_t stamp_ns;
	/* The times after `stamp_ns` at which the files may have changed, in order. */
	OP_VEC(uint64_t) changes;
};

/* Takes the root and the namespace that the thread has now, unless it has exited. */
static void follow_root(struct op_jit *jit, uint32_t tid)
{
	OP_AUTO_CLOSE int root = op_proc_open_root(tid);
	OP_AUTO_CLOSE int mounts = op_proc_open_mounts(tid);

	if (root < 0 || (mounts < 0 && jit->mounts >= 0))
		return;
	op_close_at(&jit->root);
	op_close_at(&jit->mounts);
	jit->root = op_take_fd(&root);
	jit->mounts = op_take_fd(&mounts);
}

struct op_jit *op_jit_new(struct op_files *files, uint32_t pid, uint32_t tid, uint64_t born_ns)
{
	struct op_jit *jit = OP_NEW(struct op_jit);
	struct op_task_status status;

	*jit = (struct op_jit){ .files = files,
				.pid = pid,
				.inner_pid = pid,
				.uid = OP_NOBODY,
				.root = -1,
				.mounts = -1,
				.born_ns = born_ns,
				.map.fd = -1,
				.dump = { .fd = -1, .flags = OP_JIT_DUMP } };
	if (files->import) {
		jit->dump.flags |= files->import->monotonic ? 0 : OP_JIT_UNTIMED;
	} else if (op_proc_status(pid, &status)) {
		jit->inner_pid = status.inner_pid;
		jit->uid = status.uid;
		follow_root(jit, tid);
	}
	return jit;
}

/*
 * Anyone can plant a file in /tmp. The file must therefore belong to the process's user, or be a
 * world-readable file of root's, and must not be older than the process.
 */
static bool is_acceptable(const struct op_jit *jit, const struct stat *info)
{
	const struct op_import *import = jit->files->import;
	uint64_t modified_ns = op_timespec_ns(info->st_mtim);
	struct op_task_status now;

	if (!S_ISREG(info->st_mode) || info->st_nlink > 1)
		return false;
	if (import)
		return (!info->st_uid || info->st_uid == geteuid() || !geteuid()) &&
		       modified_ns <= import->end_wall_ns + OP_SECOND &&
		       modified_ns + OP_SECOND >= import->start_wall_ns;
	return modified_ns + 2 * FILE_TIME_STEP_NS >= jit->born_ns + op_wall_offset_ns() &&
	       (info->st_uid == jit->uid || (!info->st_uid && info->st_mode & S_IROTH) ||
		(op_proc_status(jit->pid, &now) && info->st_uid == now.uid));
}

/* Starts to follow the file `path_fd`, if it is new and acceptable. Closes `path_fd`. */
static void follow(struct op_jit *jit, struct followed *file, int path_fd, const char *path)
{
	OP_AUTO_CLOSE int fd = path_fd;
	struct stat info;

	if (fd < 0 || fstat(fd, &info))
		return;
	bool is_known = file->path && info.st_ino == file->found.st_ino &&
			info.st_dev == file->found.st_dev;

	if ((is_known && file->fd >= 0) || !is_acceptable(jit, &info))
		return;
	op_close_at(&file->fd);
	file->fd = op_reopen(fd);
	/* A new file may have got the inode number of one that was closed. */
	if (is_known && info.st_uid == file->found.st_uid && info.st_gid == file->found.st_gid &&
	    info.st_mode == file->found.st_mode)
		return;
	OP_AUTO_FREE char *old_path = file->path;

	file->path = op_strdup(path);
	file->found = info;
	file->copied = file->modified_ns = 0;
	file->origin = op_origin_of(&jit->files->audience,
				    jit->root < 0 ? jit->files->own_root : jit->root, path, fd);
}

static void find_map(struct op_jit *jit)
{
	const struct op_import *import = jit->files->import;
	int root = import && import->seen_own_file ? jit->files->own_root : jit->root;
	char path[40];

	snprintf(path, sizeof path, "/tmp/perf-%u.map", jit->inner_pid);
	if (root >= 0)
		follow(jit, &jit->map, op_open_beneath(root, path), path);
}

/* A search that fails is costly, so it is not repeated. */
static void reopen_dump(struct op_jit *jit)
{
	struct op_mapper by = { .pid = jit->pid, .tid = jit->pid };
	struct op_mmap mapping = jit->dump_mapping;

	if (jit->dump.fd >= 0 || !jit->dump.path || !mapping.size)
		return;
	mapping.path = jit->dump.path;
	follow(jit, &jit->dump, op_files_open_growing(jit->files, &by, &mapping), mapping.path);
	if (jit->dump.fd < 0)
		jit->dump_mapping.size = 0;
}

bool op_jit_is_dump(const char *mapped_path)
{
	return op_starts_with(op_base_name(mapped_path), "jit-") &&
	       strstr(op_base_name(mapped_path), ".dump");
}

void op_jit_follow_dump(struct op_jit *jit, const struct op_mapper *by, const struct op_mmap *map)
{
	if (jit->files->import && jit->files->import->foreign)
		return;
	follow(jit, &jit->dump, op_files_open_growing(jit->files, by, map), map->path);
	jit->dump_mapping = *map;
	jit->dump_mapping.path = NULL;
	jit->dump.is_transient = false;
}

/* Reads up to TAIL_SIZE bytes that end at `end`, and returns how many. */
static size_t read_tail(int fd, uint64_t end, uint8_t *tail)
{
	size_t size = OP_MIN(end, TAIL_SIZE);

	return op_read_at(fd, tail, size, end - size) ? size : 0;
}

static void log_piece(struct op_jit *jit, const struct followed *file,
		      const struct op_map_piece *piece)
{
	uint64_t size = OP_MIN(piece->size, MOST_LOGGED_BYTES - jit->logged_bytes);

	OP_PUSH(jit->changes, piece->earliest_ns / OP_JIT_TICK_NS * OP_JIT_TICK_NS);
	if (size) {
		op_image_store_append_log(
			jit->files->store,
			&(struct op_log_piece){ .log = jit->first,
						.origin = file->origin,
						.flags = file->flags |
							 (piece->restarts ? OP_JIT_RESTART : 0),
						.earliest_ns = piece->earliest_ns,
						.latest_ns = piece->latest_ns,
						.offset = piece->offset,
						.size = size,
						.fd = fcntl(piece->fd, F_DUPFD_CLOEXEC, 0) });
		OP_PUSH(jit->changes, (piece->latest_ns / OP_JIT_TICK_NS + 1) * OP_JIT_TICK_NS);
	}
	if (size < piece->size)
		__atomic_store_n(&jit->first->failed_ns, op_now_ns(), __ATOMIC_RELAXED);
	jit->logged_bytes += size;
}

static void log_map_piece(void *jit, const struct op_map_piece *piece)
{
	log_piece(jit, &((struct op_jit *)jit)->map, piece);
}

/* Logs what has been appended to a jitdump file, or the whole of an imported perf map. */
static void copy_growth(struct op_jit *jit, struct followed *file, uint64_t now_ns)
{
	uint8_t tail[TAIL_SIZE];
	struct stat info;

	if (file->fd < 0 || fstat(file->fd, &info) || op_is_sparse(&info) ||
	    ((uint64_t)info.st_size == file->copied &&
	     op_timespec_ns(info.st_mtim) == file->modified_ns))
		return;
	uint64_t end = (uint64_t)info.st_size,
		 written_ns = op_timespec_ns(info.st_mtim) - op_wall_offset_ns();

	if (end < file->copied ||
	    op_hash_bytes(tail, read_tail(file->fd, file->copied, tail)) != file->tail_hash)
		file->copied = 0;
	file->modified_ns = op_timespec_ns(info.st_mtim);
	file->tail_hash = op_hash_bytes(tail, read_tail(file->fd, end, tail));
	if (written_ns > now_ns || written_ns + FILE_TIME_STEP_NS < jit->polled_ns)
		written_ns = now_ns; /* The mtime is implausible. */
	struct op_map_piece piece = {
		file->fd,      file->copied,   end - file->copied,
		!file->copied, jit->polled_ns, OP_MIN(written_ns + FILE_TIME_STEP_NS, now_ns)
	};

	if (jit->files->import) {
		piece.earliest_ns = 0;
		piece.latest_ns = UINT64_MAX / 2;
	}
	log_piece(jit, file, &piece);
	file->copied = end;
}

static void close_transient_files(struct op_jit *jit)
{
	if (jit->map.is_transient)
		op_close_at(&jit->map.fd);
	if (jit->dump.is_transient)
		op_close_at(&jit->dump.fd);
}

void op_jit_poll(struct op_jit *jit, enum op_poll_urgency urgency)
{
	uint64_t now_ns = op_now_ns();

	if (!jit->log)
		return;
	find_map(jit);
	reopen_dump(jit);
	if (jit->files->import) {
		copy_growth(jit, &jit->map, now_ns);
	} else if (jit->map.fd >= 0) {
		if (!jit->contents)
			jit->contents = op_perf_map_new(log_map_piece, jit);
		op_perf_map_poll(jit->contents, jit->map.fd, jit->polled_ns, urgency);
	}
	copy_growth(jit, &jit->dump, now_ns);
	close_transient_files(jit);
	OP_SORT_BY_KEY(jit->changes);
	jit->polled_ns = jit->files->import ? UINT64_MAX : now_ns;
}

static bool is_in_use(const struct op_jit *jit, struct followed *file)
{
	const struct op_mmap *mapping = &jit->dump_mapping;

	return (file == &jit->dump &&
		op_proc_maps_file(jit->pid, mapping->start, mapping->start + mapping->size,
				  file->path)) ||
	       op_proc_has_open(jit->pid, file->path, &file->process_fd);
}

void op_jit_let_go(struct op_jit *jit)
{
	bool lets_go_of_map = jit->map.fd >= 0 && !is_in_use(jit, &jit->map);
	bool lets_go_of_dump = jit->dump.fd >= 0 && !is_in_use(jit, &jit->dump);

	jit->map.is_transient |= lets_go_of_map;
	jit->dump.is_transient |= lets_go_of_dump;
	if (lets_go_of_map || lets_go_of_dump)
		op_jit_poll(jit, OP_POLL_LAST);
	close_transient_files(jit);
	follow_root(jit, op_proc_live_thread(jit->pid));
}

void op_jit_free(struct op_jit *jit)
{
	if (!jit)
		return;
	op_jit_poll(jit, OP_POLL_LAST);
	op_close_at(&jit->root);
	op_close_at(&jit->mounts);
	op_close_at(&jit->map.fd);
	op_close_at(&jit->dump.fd);
	free(jit->map.path);
	free(jit->dump.path);
	op_perf_map_free(jit->contents);
	op_object_release(jit->log);
	op_object_release(jit->first);
	free(jit->changes.at);
	free(jit);
}

/* Returns the user who can have chosen the source files that the jitdump file names. */
static uint32_t owner_of(const struct op_jit *jit)
{
	return jit->dump.path && jit->dump.found.st_uid ? jit->dump.found.st_uid
	       : jit->dump.path && jit->files->import	? 0
							: jit->uid;
}

/*
 * An offset has room for only a few minutes of ticks. After that, a new object with a later
 * `base_ns` shares the same log.
 */
static void start_object(struct op_jit *jit, uint64_t base_ns)
{
	OP_AUTO_FREE char *path = op_format("anon (tgid:%u)", jit->pid);
	struct op_object *object = op_object_new(OP_IMAGE_JIT, path);
	char hex[2 * OP_HASH_SIZE + 1];

	object->base_ns = base_ns;
	object->wanted = true;
	object->origin.owner_uid = owner_of(jit);
	if (jit->log)
		object->kept = jit->log->kept;
	else if (getrandom(object->kept.identity, OP_HASH_SIZE, 0) > 0)
		snprintf(object->kept.name, sizeof object->kept.name, "%s-%u.jit",
			 op_hex(hex, object->kept.identity, OP_HASH_SIZE),
			 object->origin.owner_uid);
	op_keeper_pin(object->pinned_by = jit->files->keeper, object->kept.name);
	op_object_release(jit->log);
	jit->log = object;
}

/* Starts a new log. The next poll copies the files from their beginning. */
static void start_log(struct op_jit *jit, uint64_t base_ns)
{
	op_object_release(jit->log);
	op_object_release(jit->first);
	jit->log = NULL;
	jit->map.copied = jit->dump.copied = jit->logged_bytes = jit->polled_ns = 0;
	jit->changes.len = 0;
	op_perf_map_free(jit->contents);
	jit->contents = NULL;
	start_object(jit, jit->stamp_ns = base_ns);
	jit->first = op_object_share(jit->log);
}

static uint64_t failed_at(const struct op_jit *jit)
{
	return __atomic_load_n(&jit->first->failed_ns, __ATOMIC_RELAXED);
}

struct op_frame op_jit_place(struct op_jit *jit, uint64_t address, uint64_t time_ns)
{
	uint64_t tick_ns = time_ns / OP_JIT_TICK_NS * OP_JIT_TICK_NS;

	if (!jit->log || (failed_at(jit) && time_ns > failed_at(jit) + RETRY_NS &&
			  jit->logged_bytes < MOST_LOGGED_BYTES && !jit->files->import))
		start_log(jit, tick_ns);
	if (time_ns >= jit->polled_ns)
		op_jit_poll(jit, OP_POLL_ROUTINE);

	/* Samples keep one time for as long as the map does not change, so that they share rows. */
	size_t passed = OP_COUNT_UP_TO(jit->changes, time_ns);

	if (passed) {
		jit->stamp_ns = OP_MAX(jit->stamp_ns, jit->changes.at[passed - 1]);
		jit->changes.len -= passed;
		memmove(jit->changes.at, jit->changes.at + passed,
			jit->changes.len * sizeof *jit->changes.at);
	}
	/*
	 * A jitdump file is written late and has its own timestamps, so any tick may turn out to
	 * matter.
	 */
	if (jit->dump.path)
		jit->stamp_ns = OP_MAX(jit->stamp_ns, tick_ns);

	if ((jit->stamp_ns - jit->log->base_ns) / OP_JIT_TICK_NS >= MOST_TICKS ||
	    jit->log->origin.owner_uid != owner_of(jit))
		start_object(jit, jit->stamp_ns);
	/*
	 * If a piece of the log is missing, any address may have been reused for another function.
	 * Address 0 leaves the sample unnamed.
	 */
	if (address >> OP_JIT_ADDRESS_BITS || failed_at(jit))
		address = 0;
	return (struct op_frame){ jit->log,
				  OP_JIT_OFFSET(address, (jit->stamp_ns - jit->log->base_ns) /
								 OP_JIT_TICK_NS) };
}

struct op_frame op_jit_origin(struct op_jit *jit, uint64_t time_ns)
{
	struct op_frame origin = op_jit_place(jit, 0, time_ns);

	return op_jit_has_names(jit) && !failed_at(jit) ? origin : (struct op_frame){ 0 };
}

struct op_frame op_jit_place_as(struct op_frame origin, uint64_t address)
{
	if (!(address >> OP_JIT_ADDRESS_BITS) &&
	    !__atomic_load_n(&origin.object->failed_ns, __ATOMIC_RELAXED))
		origin.offset |= OP_JIT_OFFSET(address, 0);
	return origin;
}

bool op_jit_has_map(const struct op_jit *jit)
{
	return jit->map.path;
}

bool op_jit_has_names(const struct op_jit *jit)
{
	return jit->map.path || jit->dump.path;
}
