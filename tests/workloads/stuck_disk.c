/* A preloaded library that makes every sync hang for as long as the file $STUCK_WHILE exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_when_free(long call, int fd)
{
	const char *path = getenv("STUCK_WHILE");

	while (path && !access(path, F_OK))
		usleep(10000);
	return (int)syscall(call, fd);
}

int fsync(int fd)
{
	return sync_when_free(SYS_fsync, fd);
}

int fdatasync(int fd)
{
	return sync_when_free(SYS_fdatasync, fd);
}
