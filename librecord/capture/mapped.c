#include "librecord/capture/mapped.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#define FILE_TIME_STEP_NS (10 * OP_MS) /* a file's times may lag behind the clock by a tick */

/* Overlays and btrfs subvolumes show one device in a mapping and another in stat. */
static bool is_mapped_inode(int fd, const struct op_mmap *map, struct stat *info)
{
	struct statfs fs;

	if (fd < 0 || fstat(fd, info) || !S_ISREG(info->st_mode) || info->st_ino != map->inode)
		return false;
	return info->st_dev == map->device ||
	       (!fstatfs(fd, &fs) &&
		(fs.f_type == OVERLAYFS_SUPER_MAGIC || fs.f_type == BTRFS_SUPER_MAGIC));
}

enum trust {
	STILL_MAPPED, /* the process still maps this inode, but its contents may be new */
	BY_PATH,      /* the inode's number may have been reused, too */
	AFTER_EXIT,   /* and there has been time for that */
	GROWING,
};

static bool is_as_mapped(int fd, const struct op_mapper *by, const struct op_mmap *map,
			 enum trust trust)
{
	struct stat info;

	if (!is_mapped_inode(fd, map, &info))
		return false;
	uint64_t changed_ns =
		op_timespec_ns(info.st_ctim) + (trust == AFTER_EXIT ? FILE_TIME_STEP_NS : 0);

	/* It changed before the clock was set back, which was before this mapping. */
	if (changed_ns <= by->left_wall_ns &&
	    op_timespec_ns(info.st_ctim) > op_clock_ns(CLOCK_REALTIME))
		return true;
	/* Removing or renaming a file changes its ctime alone. */
	return !by->wall_ns || trust == GROWING || changed_ns <= by->wall_ns ||
	       (trust == STILL_MAPPED && op_timespec_ns(info.st_mtim) <= by->wall_ns);
}

/* Takes `candidate`, and moves it to `*fd` if it is the file. */
static bool accept_if_mapped(int candidate, const struct op_mapper *by, const struct op_mmap *map,
			     enum trust trust, int *fd)
{
	if (is_as_mapped(candidate, by, map, trust))
		*fd = candidate;
	else
		op_close_at(&candidate);
	return *fd >= 0;
}

/* A mapping that has since been split or merged is found under its new bounds. */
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

/* Without privilege, a file that has no name can be reached only while the process has it open. */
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
	enum trust mapped = growing ? GROWING : STILL_MAPPED;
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
	enum trust by_path = growing ? GROWING : *root < 0 ? AFTER_EXIT : BY_PATH;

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
	 * Snapshots share inode numbers, so with no root to go by, the device must be the same too.
	 */
	if (accept_if_mapped(op_open_beneath(own_root, path), by, map, by_path, &fd) &&
	    (fstat(fd, &info) || info.st_dev != map->device) && by->wall_ns)
		op_close_at(&fd);
	return fd;
}
