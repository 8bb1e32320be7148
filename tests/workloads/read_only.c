/* Preloaded, it makes files unchangeable for as long as the file $READ_ONLY_FLAG exists. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_refused(int fd)
{
	const char *flag = getenv("READ_ONLY_FLAG");
	struct stat info;
	int refused = flag && !access(flag, F_OK) && !fstat(fd, &info) && info.st_nlink &&
		      fd > STDERR_FILENO && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));

	if (refused)
		errno = EROFS;
	return refused;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
	return is_refused(fd) ? -1 : syscall(SYS_write, fd, bytes, size);
}

int ftruncate(int fd, off_t size)
{
	return is_refused(fd) ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
	return faccessat(dir, name, F_OK, 0) && is_refused(dir)
		       ? -1
		       : (int)syscall(SYS_mkdirat, dir, name, mode);
}

int unlinkat(int dir, const char *name, int flags)
{
	return is_refused(dir) ? -1 : (int)syscall(SYS_unlinkat, dir, name, flags);
}
