/* Preloaded, it moves the wall clock by as many seconds as the file $CLOCK_FILE holds. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	const char *path = clock == CLOCK_REALTIME ? getenv("CLOCK_FILE") : NULL;
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char text[32] = "";

	if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
		now->tv_sec += strtol(text, NULL, 10);
	if (fd >= 0)
		close(fd);
	return result;
}
