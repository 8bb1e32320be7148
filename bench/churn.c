/* Starts 1000 short processes a second, for as many seconds as are given. */
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
	long count = argc > 1 ? (long)(1000 * strtod(argv[1], NULL)) : 0;
	struct timespec next;
	pid_t child;

	signal(SIGCHLD, SIG_IGN);
	clock_gettime(CLOCK_MONOTONIC, &next);
	for (long i = 0; i < count; i++) {
		if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){ "true", NULL },
				(char *[]){ NULL }))
			return EXIT_FAILURE;
		next.tv_nsec += 1000000;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	return EXIT_SUCCESS;
}
