#include "libutil/file.h"

#include "libutil/intern.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

int op_open_regular(int dir, const char *path, int extra_flags)
{
	struct stat info;

	if (fstatat(dir, path, &info, extra_flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0))
		return -1;
	if (S_ISREG(info.st_mode)) {
		OP_AUTO_CLOSE int fd = openat(
			dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | extra_flags);

		if (fd < 0 || fstat(fd, &info))
			return -1;
		if (S_ISREG(info.st_mode))
			return op_take_fd(&fd);
	}
	errno = S_ISDIR(info.st_mode) ? EISDIR : S_ISLNK(info.st_mode) ? ELOOP : EINVAL;
	return -1;
}

int op_reopen(int fd)
{
	char path[40];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	return op_open_regular(AT_FDCWD, path, 0);
}

int op_open_dir(int dir, const char *path)
{
	return openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

struct op_error *op_read_fd(int fd, uint64_t limit, struct op_buffer *out)
{
	struct stat info;
	uint64_t size = fstat(fd, &info) ? 0 : (uint64_t)info.st_size;

	for (out->len = 0; size <= limit && out->len <= limit;) {
		OP_RESERVE(*out, OP_MAX(size, out->len) + 4096);
		ssize_t got = read(fd, out->at + out->len, out->cap - out->len);

		if (!got)
			return NULL;
		if (got < 0 && errno != EINTR)
			return op_fail_errno("cannot read");
		out->len += got > 0 ? (size_t)got : 0;
	}
	OP_AUTO_FREE char *most = op_format_size(limit);

	errno = EFBIG;
	return op_fail_errno("the limit is %s", most);
}

struct op_error *op_read_file(int dir, const char *path, uint64_t limit, struct op_buffer *out)
{
	OP_AUTO_CLOSE int fd = op_open_regular(dir, path, 0);

	if (fd < 0)
		return op_fail_errno("cannot open %s", path);
	return op_wrap(op_read_fd(fd, limit, out), "%s", path);
}

char *op_read_text(const char *path_format, ...)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	char path[PATH_MAX];
	va_list args;

	va_start(args, path_format);
	vsnprintf(path, sizeof path, path_format, args);
	va_end(args);
	if (op_failed(op_read_file(AT_FDCWD, path, 16 * OP_MIB, &text)))
		return NULL;
	return op_strdup(op_trim(op_buffer_text(&text)));
}

bool op_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (!got)
			errno = ENODATA;
		if (got <= 0 && errno != EINTR)
			return false;
		done += got > 0 ? (size_t)got : 0;
	}
	return true;
}

bool op_write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = write(fd, (const char *)bytes + done, size - done);

		if (put < 0 && errno != EINTR)
			return false;
		done += put > 0 ? (size_t)put : 0;
	}
	return true;
}

int op_memory_file(const void *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = memfd_create("opscope", MFD_CLOEXEC);

	return fd >= 0 && op_write_all(fd, bytes, size) ? op_take_fd(&fd) : -1;
}

struct op_error *op_list_dir(int dir, const char *path, struct op_list *names)
{
	OP_AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);

	if (!stream)
		return op_fail_errno("cannot list %s", path);
	op_take_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(stream));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			op_list_add(names, entry->d_name);
	closedir(stream);
	op_list_sort(names);
	return NULL;
}

struct op_error *op_make_dirs(const char *path, mode_t last_mode)
{
	OP_AUTO_FREE char *partial = op_strdup(path);

	for (char *at = partial + !!*partial; (at = strchr(at, '/')) && at[strspn(at, "/")]; at++) {
		*at = '\0';
		if (mkdir(partial, 0755) && errno != EEXIST)
			return op_fail_errno("cannot create %s", partial);
		*at = '/';
	}
	if (mkdir(path, last_mode) && errno != EEXIST)
		return op_fail_errno("cannot create %s", path);
	return NULL;
}

int op_make_parent_beneath(const char *top, const char *path, char **name)
{
	OP_AUTO_FREE char *parts = op_strdup(path);
	int dir = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char *state = NULL, *part = strtok_r(parts, "/", &state);

	for (char *next; dir >= 0 && (next = strtok_r(NULL, "/", &state)); part = next) {
		const char *folder = strcmp(part, "..") ? part : "__";
		OP_AUTO_CLOSE int parent = dir;

		mkdirat(parent, folder, 0777);
		dir = op_open_dir(parent, folder);
	}
	*name = op_strdup(part && strcmp(part, "..") != 0 ? part : "__");
	return dir;
}

bool op_is_sparse(const struct stat *info)
{
	return (uint64_t)info->st_size > 16 * OP_MIB && info->st_blocks * 512 < info->st_size / 64;
}

bool op_copy_bytes(int to, int from, uint64_t size)
{
	if (!ioctl(to, FICLONE, from))
		return true;
	for (off_t offset = 0; (uint64_t)offset < size;)
		if (sendfile(to, from, &offset, size - (uint64_t)offset) <= 0)
			return false;
	return true;
}

struct op_error *op_remove_tree(int dir, const char *path)
{
	OP_AUTO_CLOSE int fd = op_open_dir(dir, path);
	OP_AUTO_LIST struct op_list names = { 0 };

	if (fd >= 0)
		OP_TRY(op_list_dir(fd, ".", &names));
	OP_EACH (name, names)
		OP_TRY(op_remove_tree(fd, *name));
	if (unlinkat(dir, path, fd >= 0 ? AT_REMOVEDIR : 0) && errno != ENOENT)
		return op_fail_errno("cannot remove %s", path);
	return NULL;
}

bool op_is_at(int dir, const char *path, int fd)
{
	struct stat named, opened;

	return !fstatat(dir, path, &named, AT_SYMLINK_NOFOLLOW) && !fstat(fd, &opened) &&
	       named.st_ino == opened.st_ino && named.st_dev == opened.st_dev;
}

bool op_rename_durably(int dir, const char *from, const char *to)
{
	if (renameat(dir, from, dir, to))
		return false;
	if (!fsync(dir))
		return true;
	int errnum = errno;

	/* If the rename cannot be undone, it has happened. */
	if (renameat(dir, to, dir, from))
		return true;
	errno = errnum;
	return false;
}

struct op_error *op_remove_at_once(int dir, const char *path)
{
	OP_TRY(op_remove_tree(dir, OP_TRASH));
	if (!op_rename_durably(dir, path, OP_TRASH))
		return errno == ENOENT ? NULL : op_fail_errno("cannot remove %s", path);
	return op_remove_tree(dir, OP_TRASH);
}

struct inode {
	uint64_t device, number;
};

/* The files with several hard links that a walk has already counted. */
struct linked {
	OP_VEC(struct inode) inodes;
	struct op_index index;
};

static bool was_met(struct linked *linked, const struct stat *info)
{
	struct inode inode = { info->st_dev, info->st_ino };
	size_t before = linked->inodes.len;

	return !S_ISDIR(info->st_mode) && info->st_nlink > 1 &&
	       OP_INTERN(linked->index, linked->inodes, &inode, sizeof inode) < before;
}

static uint64_t walk_disk_use(int dir, const char *path, unsigned depth, struct linked *linked)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	struct stat info;

	if (fstatat(dir, path, &info, AT_SYMLINK_NOFOLLOW) || (S_ISDIR(info.st_mode) && !depth) ||
	    was_met(linked, &info))
		return 0;
	/* Some file systems count a file's blocks only once they have written them. */
	uint64_t size = (uint64_t)OP_MAX(info.st_size, info.st_blocks * 512);
	OP_AUTO_CLOSE int fd = S_ISDIR(info.st_mode) ? op_open_dir(dir, path) : -1;

	if (fd >= 0)
		op_failed(op_list_dir(fd, ".", &names));
	OP_EACH (name, names)
		size += walk_disk_use(fd, *name, depth - 1, linked);
	return size;
}

static uint64_t disk_use(int dir, const char *path, unsigned depth)
{
	struct linked linked = { 0 };
	uint64_t size = walk_disk_use(dir, path, depth, &linked);

	free(linked.inodes.at);
	free(linked.index.slots);
	return size;
}

uint64_t op_disk_use(int dir, const char *path)
{
	return disk_use(dir, path, UINT_MAX);
}

uint64_t op_disk_use_without_folders(int dir)
{
	return disk_use(dir, ".", 1);
}

char *op_boot_id(void)
{
	char *id = op_read_text("/proc/sys/kernel/random/boot_id");

	return id ? id : op_strdup("");
}

char *op_absolute_path(const char *path)
{
	char *resolved = realpath(path, NULL);

	if (resolved)
		return resolved;
	const char *base = op_base_name(path);

	if (!*base || !strcmp(path, "."))
		return op_strdup(path);
	OP_AUTO_FREE char *parent =
		base == path ? op_strdup(".") : op_memdup(path, (size_t)(base - path - 1));
	OP_AUTO_FREE char *above = op_absolute_path(parent);

	return op_format("%s/%s", strcmp(above, "/") ? above : "", base);
}

char *op_sibling_program(const char *name)
{
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0)
		return op_strdup(name);
	return op_format("%.*s%s", (int)(op_base_name(self) - self), self, name);
}

static void raise_limit(int resource, rlim_t wanted)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) ||
	    (limit.rlim_max < wanted && !setrlimit(resource, &(struct rlimit){ wanted, wanted })))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

void op_raise_limits(void)
{
	raise_limit(RLIMIT_NOFILE, 65536);
	raise_limit(RLIMIT_MEMLOCK, OP_GIB);
}

struct op_error *op_replace_file(const char *path, struct op_cursor bytes, mode_t mode)
{
	OP_AUTO_FREE char *temporary =
		op_format("%.*s.opscope.XXXXXX", (int)(op_base_name(path) - path), path);
	OP_AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd >= 0 && op_write_all(fd, bytes.at, bytes.left) && !fchmod(fd, mode) && !fsync(fd) &&
	    !close(op_take_fd(&fd)) && !rename(temporary, path))
		return NULL;
	struct op_error *err = op_fail_errno("cannot write %s", path);

	unlink(temporary);
	return err;
}
