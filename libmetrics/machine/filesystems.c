/* Reads how full the file systems are. Each is asked in an errand, because it may hang. */
#include "libmetrics/machine/readers.h"

#include "libmetrics/machine/mounts.h"
#include "libutil/file.h"

#include <poll.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MOST_FILESYSTEMS 128

/* Images are always full, and containers and logins bring any number of small mounts. */
static bool can_fill(const struct op_mount_line *mount)
{
	static const char *const images[] = { "squashfs", "iso9660", "erofs", "devtmpfs" };
	static const char *const others[] = { "nfs",	  "cifs", "smb3",  "ceph",  "9p",
					      "virtiofs", "zfs",  "fuse.", "lustre" };
	static const char *const in_memory[] = { "/tmp", "/run", "/dev/shm", "/var/tmp" };

	for (size_t i = 0; i < OP_LEN(images); i++)
		if (!strcmp(mount->type, images[i]))
			return false;
	for (size_t i = 0; i < OP_LEN(others); i++)
		if (op_starts_with(mount->type, others[i]))
			return true;
	for (size_t i = 0; i < OP_LEN(in_memory); i++)
		if (!strcmp(mount->point, in_memory[i]))
			return true;
	if (!strcmp(mount->type, "tmpfs"))
		return !op_starts_with(mount->point, "/dev") &&
		       !op_starts_with(mount->point, "/sys/") &&
		       !op_starts_with(mount->point, "/proc/") &&
		       !op_starts_with(mount->point, "/run/") &&
		       !op_starts_with(mount->point, "/var/lib/");
	return op_starts_with(mount->source, "/dev/") || !strcmp(mount->point, "/");
}

/* Asking a file system that was mounted on demand would keep it from being unmounted again. */
static void list_mounts(struct op_host *host, struct op_mounts *mounts)
{
	char *rest = op_host_read(host, "/proc/self/mountinfo");
	OP_AUTO_LIST struct op_list devices = { 0 };
	OP_AUTO_FREE struct op_map automounts = { 0 };
	struct op_mount_line mount;

	op_list_deinit(&mounts->points);
	for (char *line; (line = op_next_line(&rest)) && mounts->points.len < MOST_FILESYSTEMS;) {
		if (!op_parse_mount(line, &mount))
			continue;
		if (!strcmp(mount.type, "autofs"))
			op_map_put(&automounts, mount.id, mounts);
		if (!can_fill(&mount) || op_map_get(&automounts, mount.parent) ||
		    op_list_has(&devices, mount.device) ||
		    op_list_has(&mounts->points, mount.point))
			continue;
		op_list_add(&devices, mount.device);
		op_list_add(&mounts->points, mount.point);
	}
}

static void ask_filesystem(const char *point, struct op_buffer *answer)
{
	struct statfs info;

	if (!statfs(point, &info))
		op_put(answer, &info, sizeof info);
}

static void read_filesystem(struct op_host *host, struct op_meters *meters, const char *point)
{
	OP_AUTO_FREE char *path = op_format("%s%s", host->root, point);
	OP_AUTO_FREE struct op_buffer answer = { 0 };

	if (!op_errand_run(&host->errands, ask_filesystem, path, &answer))
		op_host_lacks(host, "the file system at %s: it does not answer", point);
	const struct statfs *info = (const void *)answer.at;

	if (!answer.len || !info->f_blocks)
		return;
	struct op_meter *meter = op_meters_get(meters, OP_OF_FILESYSTEM, 0, point);
	uint64_t used = info->f_blocks - info->f_bfree, block = (uint64_t)info->f_frsize;

	op_meter_read(meter, OP_FILESYSTEM_SIZE, (used + info->f_bavail) * block / OP_KIB);
	op_meter_read(meter, OP_FILESYSTEM_USED, used * block / OP_KIB);
	if (!info->f_files)
		return;
	op_meter_read(meter, OP_FILESYSTEM_INODES, info->f_files);
	op_meter_read(meter, OP_FILESYSTEM_INODES_USED, info->f_files - info->f_ffree);
}

void op_read_filesystems(struct op_host *host, struct op_meters *meters, struct op_mounts *mounts)
{
	if (!mounts->is_read) {
		OP_AUTO_FREE char *path = op_format("%s/proc/self/mountinfo", host->root);

		mounts->fd = open(path, O_RDONLY | O_CLOEXEC);
	}
	if (!mounts->is_read || poll(&(struct pollfd){ mounts->fd, POLLPRI, 0 }, 1, 0))
		list_mounts(host, mounts);
	mounts->is_read = true;
	OP_EACH (point, mounts->points)
		read_filesystem(host, meters, *point);
}

void op_mounts_deinit(struct op_mounts *mounts)
{
	op_list_deinit(&mounts->points);
	if (mounts->is_read)
		op_close_at(&mounts->fd);
	mounts->is_read = false;
}
