#include "librecord/capture/mapped.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A file's timestamps may lag behind the clock by one timer tick. */
#define FILE_TIME_STEP_NS (10 * OP_MS)

/*
 * Tells whether `fd` is the mapped inode, and fills in `info`. Overlayfs and btrfs subvolumes show
 * one device in a mapping and another in stat, so there the device is not compared.
 */
static bool is_mapped_inode(int fd, const struct op_mmap *map, struct stat *info)
{
	struct statfs fs;

	if (fd < 0 || fstat(fd, info) || !S_ISREG(info->st_mode) || info->st_ino != map->inode)
		return false;
	return info->st_dev == map->device ||
	       (!fstatfs(fd, &fs) &&
		(fs.f_type == OVERLAYFS_SUPER_MAGIC || fs.f_type == BTRFS_SUPER_MAGIC));
}

/* How a candidate file was reached, which decides how strictly its timestamps are checked. */
enum route {
	STILL_MAPPED, /* The process still maps this inode, but the contents may have changed. */
	BY_PATH,      /* The inode's number may also have been reused for another file. */
	/* The process has exited too, so a change just before the mapping is suspect. */
	AFTER_EXIT,
	GROWING, /* The file is expected to change, so its timestamps are not checked. */
};

static bool is_unchanged_since_mapped(int fd, const struct op_mapper *by, const struct op_mmap *map,
				      enum route route)
{
	struct stat info;

	if (!is_mapped_inode(fd, map, &info))
		return false;
	uint64_t changed_ns =
		op_timespec_ns(info.st_ctim) + (route == AFTER_EXIT ? FILE_TIME_STEP_NS : 0);

	/*
	 * A change time in the future dates from before the clock was set back, and so from before
	 * this mapping.
	 */
	if (changed_ns <= by->set_back_from_ns &&
	    op_timespec_ns(info.st_ctim) > op_clock_ns(CLOCK_REALTIME))
		return true;
	/* Removing or renaming a file changes its ctime but not its mtime. */
	return !by->wall_ns || route == GROWING || changed_ns <= by->wall_ns ||
	       (route == STILL_MAPPED && op_timespec_ns(info.st_mtim) <= by->wall_ns);
}

/* Moves `candidate` to `*fd` if it is the mapped file, and otherwise closes it. */
static bool accept_if_mapped(int candidate, const struct op_mapper *by, const struct op_mmap *map,
			     enum route route, int *fd)
{
	if (is_unchanged_since_mapped(candidate, by, map, route))
		*fd = candidate;
	else
		op_close_at(&candidate);
	return *fd >= 0;
}

/* Opens a mapping that has since been split or merged, by finding its new bounds. */
static int open_moved_mapping(const struct op_mapper *by, const struct op_mmap *map)
{
	OP_AUTO_FREE char *maps = op_read_text("/proc/%u/maps", by->tid);
	char *rest = maps;
	struct op_mmap now;

	for (char *line; (line = op_next_line(&rest));)
		if (op_proc_parse_mapping(line, &now) && now.inode == map->inode &&
		    now.device == map->device)
			return op_proc_open_mapped(by->tid, now.start, now.start + now.size);
	return -1;
}

/* Without privilege, a deleted file can be reached only through a descriptor of the process. */
static int open_by_descriptor(const struct op_mapper *by, const struct op_mmap *map)
{
	OP_AUTO_FREE char *path = op_format("/proc/%u/fd", by->tid);
	OP_AUTO_CLOSE int dir = geteuid() ? op_open_dir(AT_FDCWD, path) : -1;
	OP_AUTO_LIST struct op_list names = { 0 };
	struct stat info;

	op_failed(op_list_dir(dir, ".", &names));
	OP_EACH (name, names)
		if (!fstatat(dir, *name, &info, 0) && info.st_ino == map->inode &&
		    info.st_dev == map->device)
			return openat(dir, *name, O_PATH | O_CLOEXEC);
	return -1;
}

int op_open_mapped(int own_root, const struct op_mapper *by, const struct op_mmap *map,
		   const char *path, bool growing, int *root)
{
	enum route mapped = growing ? GROWING : STILL_MAPPED;
	struct stat info;
	int fd = -1;

	*root = op_proc_open_root(by->tid);
	if (*root < 0 && by->tid != by->pid) {
		struct op_mapper sibling = *by;

		sibling.tid = op_proc_live_thread(by->pid);
		*root = op_proc_open_root(sibling.tid);
		if (*root >= 0 &&
		    accept_if_mapped(open_moved_mapping(&sibling, map), by, map, mapped, &fd))
			return fd;
	}
	enum route by_path = growing ? GROWING : *root < 0 ? AFTER_EXIT : BY_PATH;

	if (*root >= 0 &&
	    (accept_if_mapped(op_proc_open_mapped(by->tid, map->start, map->start + map->size), by,
			      map, mapped, &fd) ||
	     accept_if_mapped(op_proc_open_exe(by->tid), by, map, mapped, &fd) ||
	     accept_if_mapped(op_open_beneath(*root, path), by, map, by_path, &fd) ||
	     accept_if_mapped(open_moved_mapping(by, map), by, map, mapped, &fd) ||
	     accept_if_mapped(open_by_descriptor(by, map), by, map, by_path, &fd)))
		return fd;
	op_close_at(root);
	*root = op_proc_open_root(by->parent_pid);
	if (*root >= 0 && accept_if_mapped(op_open_beneath(*root, path), by, map, by_path, &fd))
		return fd;
	op_close_at(root);
	/*
	 * Snapshots share inode numbers. Without the process's root directory to tell which
	 * snapshot it used, the device must match too.
	 */
	if (accept_if_mapped(op_open_beneath(own_root, path), by, map, by_path, &fd) &&
	    (fstat(fd, &info) || info.st_dev != map->device) && by->wall_ns)
		op_close_at(&fd);
	return fd;
}
