/*
 * Uses known amounts, step by step as its arguments say. Each step is a word and a number:
 *
 *   cpu SECONDS     spins                        threads SECONDS  spins in four threads that end
 *   hold MB         touches memory and keeps it  peak MB          touches memory and frees it
 *   write MB        writes and syncs ./data      read MB          reads that back from the disk
 *   naps COUNT      sleeps so often              sleep SECONDS    sleeps once
 *   forks COUNT     runs ./child, a link to it, so often, each time for a millisecond of CPU time
 *   raise SIGNAL    ends by that signal          exit STATUS      ends with that status
 */
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MB (1 << 20)
#define THREADS 4

SPINNER(steady)
SPINNER(in_thread)

static void *run_thread(void *seconds)
{
	burn(in_thread, *(double *)seconds / THREADS);
	return NULL;
}

static void spin_in_threads(double seconds)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		MUST(!pthread_create(&threads[i], NULL, run_thread, &seconds));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void touch(size_t size, int keeps)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(memory != MAP_FAILED);
	madvise(memory, size, MADV_NOHUGEPAGE);
	memset(memory, 1, size);
	if (!keeps)
		munmap(memory, size);
}

static void transfer(int megabytes, int writes)
{
	static char block[MB];
	int fd = open("data", O_RDWR | O_CREAT, 0600);

	MUST(fd >= 0 && !posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	for (int i = 0; i < megabytes; i++)
		MUST((writes ? write(fd, block, MB) : read(fd, block, MB)) == MB);
	MUST(!fsync(fd) && !close(fd));
}

static void run_children(int count)
{
	for (int i = 0; i < count; i++) {
		pid_t child = fork();

		if (!child)
			execl("./child", "child", "cpu", "0.001", NULL);
		MUST(child > 0 && waitpid(child, NULL, 0) == child);
	}
}

static void take_step(const char *word, double number)
{
	if (!strcmp(word, "cpu"))
		burn(steady, number);
	else if (!strcmp(word, "threads"))
		spin_in_threads(number);
	else if (!strcmp(word, "hold") || !strcmp(word, "peak"))
		touch((size_t)number * MB, *word == 'h');
	else if (!strcmp(word, "write") || !strcmp(word, "read"))
		transfer((int)number, *word == 'w');
	else if (!strcmp(word, "sleep"))
		usleep((useconds_t)(number * 1e6));
	else if (!strcmp(word, "forks"))
		run_children((int)number);
	else if (!strcmp(word, "raise"))
		raise((int)number);
	else if (!strcmp(word, "exit"))
		exit((int)number);
	for (int i = 0; !strcmp(word, "naps") && i < (int)number; i++)
		usleep(100);
}

int main(int argc, char **argv)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	for (int i = 1; i + 1 < argc; i += 2)
		take_step(argv[i], strtod(argv[i + 1], NULL));
	return EXIT_SUCCESS;
}
