#include "librecord/process/cgroups.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define WALK_INTERVAL_NS OP_SECOND
#define MOST_DEPTH 32
#define SPARE_ENTRIES 4096 /* The cache may grow this much beyond its first walk. */

void op_cgroups_add(struct op_cgroups *cgroups, uint64_t id, const char *path)
{
	free(op_map_put(&cgroups->paths, id, op_strdup(path)));
}

/* Adds a cgroup and its descendants. A cgroup's ID is the inode number of its directory. */
static void walk(struct op_cgroups *cgroups, int parent, const char *name, const char *path,
		 unsigned depth)
{
	OP_AUTO_CLOSE int fd = op_open_dir(parent, name);
	struct stat info;
	struct statfs fs;

	if (fd < 0 || depth > MOST_DEPTH || fstat(fd, &info) || fstatfs(fd, &fs) ||
	    fs.f_type != CGROUP2_SUPER_MAGIC)
		return;
	op_cgroups_add(cgroups, info.st_ino, *path ? path : "/");

	DIR *dir = fdopendir(fd);

	if (!dir)
		return;
	op_take_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;
		OP_AUTO_FREE char *below = op_format("%s/%s", path, entry->d_name);

		walk(cgroups, dirfd(dir), entry->d_name, below, depth + 1);
	}
	closedir(dir);
}

const char *op_cgroups_path(struct op_cgroups *cgroups, uint64_t id, uint64_t time_ns, bool look)
{
	if (look && !op_map_get(&cgroups->paths, id) &&
	    (!cgroups->walked_ns || time_ns > cgroups->walked_ns + WALK_INTERVAL_NS)) {
		walk(cgroups, AT_FDCWD, "/sys/fs/cgroup", "", 0);
		walk(cgroups, AT_FDCWD, "/sys/fs/cgroup/unified", "", 0);
		cgroups->walked_ns = op_now_ns();
		if (!cgroups->walked_count)
			cgroups->walked_count = cgroups->paths.len;
	}
	return op_map_get(&cgroups->paths, id);
}

void op_cgroups_trim(struct op_cgroups *cgroups)
{
	if (cgroups->paths.len > cgroups->walked_count + SPARE_ENTRIES)
		op_cgroups_deinit(cgroups);
}

void op_cgroups_deinit(struct op_cgroups *cgroups)
{
	op_map_destroy(&cgroups->paths, free);
	*cgroups = (struct op_cgroups){ 0 };
}
