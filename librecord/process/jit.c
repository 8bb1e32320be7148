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
	int fd;	       /* It is -1 until the file is found. */
	uint8_t flags; /* The set of enum op_jit_piece that all its pieces have. */
	struct op_origin origin;
	uint64_t inode;
	uint64_t copied;      /* How many of its bytes have been handled. */
	uint64_t modified_ns; /* Its mtime at the last poll. */
	/* The hash of the last TAIL_SIZE bytes before `copied`. It reveals a rewritten file. */
	uint64_t tail_hash;
};

struct op_jit {
	struct op_files *files;
	uint32_t pid, inner_pid, uid; /* See struct op_task_status. */
	/*
	 * The process's root directory and its /tmp, or -1. They are held open because a JVM writes
	 * its perf map as it exits, and /proc/PID/root is gone by the last poll.
	 */
	int root, tmp;
	uint64_t born_ns, polled_ns, logged_bytes;
	struct followed map, dump;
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

struct op_jit *op_jit_new(struct op_files *files, uint32_t pid, uint32_t tid, uint64_t born_ns)
{
	struct op_jit *jit = OP_NEW(struct op_jit);
	struct op_task_status status;

	*jit = (struct op_jit){ .files = files,
				.pid = pid,
				.inner_pid = pid,
				.uid = OP_NOBODY,
				.root = -1,
				.tmp = -1,
				.born_ns = born_ns,
				.map.fd = -1,
				.dump = { .fd = -1, .flags = OP_JIT_DUMP } };
	if (files->import) {
		jit->dump.flags |= files->import->monotonic ? 0 : OP_JIT_UNTIMED;
		jit->tmp =
			files->import->seen_own_file ? op_open_beneath(files->own_root, "tmp") : -1;
	} else if (op_proc_status(pid, &status)) {
		jit->inner_pid = status.inner_pid;
		jit->uid = status.uid;
		jit->root = op_proc_open_root(tid);
		jit->tmp = op_open_beneath(jit->root, "tmp");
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

	if (fd < 0 || fstat(fd, &info) || (file->fd >= 0 && info.st_ino == file->inode) ||
	    !is_acceptable(jit, &info))
		return;
	op_close_at(&file->fd);
	*file = (struct followed){
		.fd = op_reopen(fd),
		.flags = file->flags,
		.inode = info.st_ino,
		.origin = op_origin_of(&jit->files->audience,
				       jit->root < 0 ? jit->files->own_root : jit->root, path, fd),
	};
}

bool op_jit_is_dump(const char *mapped_path)
{
	return op_starts_with(op_base_name(mapped_path), "jit-") &&
	       strstr(op_base_name(mapped_path), ".dump");
}

void op_jit_follow_dump(struct op_jit *jit, const struct op_mapper *by, const struct op_mmap *map)
{
	if (!jit->files->import || !jit->files->import->foreign)
		follow(jit, &jit->dump, op_files_open_growing(jit->files, by, map), map->path);
}

/* Reads up to TAIL_SIZE bytes that end at `end`, and returns how many. */
static size_t read_tail(int fd, uint64_t end, uint8_t *tail)
{
	size_t size = OP_MIN(end, TAIL_SIZE);

	return op_read_at(fd, tail, size, end - size) ? size : 0;
}

/* Logs the file's bytes up to `end`, which were written between the two times. */
static void log_piece(struct op_jit *jit, struct followed *file, uint64_t end, uint64_t earliest_ns,
		      uint64_t latest_ns)
{
	uint64_t size = OP_MIN(end - file->copied, MOST_LOGGED_BYTES - jit->logged_bytes);

	if (size) {
		op_store_append_log(
			jit->files->store,
			&(struct op_log_piece){ .log = jit->first,
						.origin = file->origin,
						.flags = file->flags |
							 (file->copied ? 0 : OP_JIT_RESTART),
						.earliest_ns = earliest_ns,
						.latest_ns = latest_ns,
						.offset = file->copied,
						.size = size,
						.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0) });
		OP_PUSH(jit->changes, earliest_ns / OP_JIT_TICK_NS * OP_JIT_TICK_NS);
		OP_PUSH(jit->changes, (latest_ns / OP_JIT_TICK_NS + 1) * OP_JIT_TICK_NS);
	}
	if (size < end - file->copied)
		__atomic_store_n(&jit->first->failed_ns, op_now_ns(), __ATOMIC_RELAXED);
	jit->logged_bytes += size;
	file->copied = end;
}

/*
 * Logs what has been appended to the file. The new bytes were written since the previous poll. The
 * last line of a perf map was written at the file's mtime, so it gets a piece of its own with a
 * narrower range of times.
 */
static void copy_growth(struct op_jit *jit, struct followed *file, uint64_t now_ns)
{
	uint8_t tail[TAIL_SIZE];
	struct stat info;

	if (file->fd < 0 || fstat(file->fd, &info) || op_is_hollow(&info) ||
	    ((uint64_t)info.st_size == file->copied &&
	     op_timespec_ns(info.st_mtim) == file->modified_ns))
		return;
	uint64_t end = (uint64_t)info.st_size,
		 written_ns = op_timespec_ns(info.st_mtim) - op_wall_offset_ns();

	if (end < file->copied ||
	    op_hash_bytes(tail, read_tail(file->fd, file->copied, tail)) != file->tail_hash)
		file->copied = 0;
	size_t tail_size = read_tail(file->fd, end, tail);
	const uint8_t *line_end = tail_size > 1 ? memrchr(tail, '\n', tail_size - 1) : NULL;
	uint64_t last_line = end - tail_size + (line_end ? (uint64_t)(line_end - tail) + 1 : 0);

	file->modified_ns = op_timespec_ns(info.st_mtim);
	file->tail_hash = op_hash_bytes(tail, tail_size);
	if (jit->files->import) {
		log_piece(jit, file, end, 0, UINT64_MAX / 2);
		return;
	}
	if (written_ns > now_ns || written_ns + FILE_TIME_STEP_NS < jit->polled_ns)
		written_ns = now_ns; /* The mtime is implausible. */
	uint64_t latest_ns = OP_MIN(written_ns + FILE_TIME_STEP_NS, now_ns);

	if (!(file->flags & OP_JIT_DUMP) && last_line > file->copied)
		log_piece(jit, file, last_line, jit->polled_ns, latest_ns);
	log_piece(jit, file, end,
		  file->flags & OP_JIT_DUMP ? jit->polled_ns : OP_MAX(written_ns, jit->polled_ns),
		  latest_ns);
}

void op_jit_poll(struct op_jit *jit)
{
	char path[40];
	uint64_t now_ns = op_now_ns();

	if (!jit->log)
		return;
	snprintf(path, sizeof path, "/tmp/perf-%u.map", jit->inner_pid);
	if (jit->tmp >= 0)
		follow(jit, &jit->map, op_open_beneath(jit->tmp, op_base_name(path)), path);
	copy_growth(jit, &jit->map, now_ns);
	copy_growth(jit, &jit->dump, now_ns);
	OP_SORT_BY_KEY(jit->changes);
	jit->polled_ns = jit->files->import ? UINT64_MAX : now_ns;
}

void op_jit_free(struct op_jit *jit)
{
	if (!jit)
		return;
	op_jit_poll(jit);
	op_close_at(&jit->root);
	op_close_at(&jit->tmp);
	op_close_at(&jit->map.fd);
	op_close_at(&jit->dump.fd);
	op_object_release(jit->log);
	op_object_release(jit->first);
	free(jit->changes.at);
	free(jit);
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
	if (jit->log)
		object->kept = jit->log->kept;
	else if (getrandom(object->kept.identity, OP_HASH_SIZE, 0) > 0)
		snprintf(object->kept.name, sizeof object->kept.name, "%s.jit",
			 op_hex(hex, object->kept.identity, OP_HASH_SIZE));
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
		op_jit_poll(jit);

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
	if (jit->dump.fd >= 0)
		jit->stamp_ns = OP_MAX(jit->stamp_ns, tick_ns);

	if ((jit->stamp_ns - jit->log->base_ns) / OP_JIT_TICK_NS >= MOST_TICKS)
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

bool op_jit_has_map(const struct op_jit *jit)
{
	return jit->map.fd >= 0;
}
