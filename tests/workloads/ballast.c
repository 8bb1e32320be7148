/*
 * A preloaded library that makes its process hold 64 MB more memory, until the file $FREE_AT
 * exists.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (64 << 20)

static void *free_later(void *ballast)
{
	const char *path = getenv("FREE_AT");

	while (path && access(path, F_OK))
		usleep(50000);
	munmap(ballast, SIZE);
	return NULL;
}

__attribute__((constructor)) static void take_ballast(void)
{
	void *ballast = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_create(&thread, NULL, free_later, ballast);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
