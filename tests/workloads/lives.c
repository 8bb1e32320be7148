/* The ways in which a process starts, maps code, changes its root and ends. */
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define SECONDS 0.25

SPINNER(hot)
/* This one has a page to itself, and needs nothing outside it. */
__attribute__((aligned(PAGE), section("moved"), no_stack_protector)) SPINNER(hot_apart)
	__attribute__((aligned(PAGE), section("moved"))) SPINNER(next_page)

		static char **arguments;

static void *spin(void *unused)
{
	burn(hot, SECONDS);
	return unused;
}

static void *exec_next(void *unused)
{
	MUST(execv(arguments[0], arguments) == 0);
	return unused;
}

static void in_thread(void *(*function)(void *))
{
	pthread_t thread;

	MUST(!pthread_create(&thread, NULL, function, NULL));
	pthread_exit(NULL);
}

/* Lets a test start the profiler first: it says so, and waits for a line. */
static void pause_for_test(void)
{
	if (getenv("PAUSE"))
		MUST(puts("ready") >= 0 && !fflush(stdout) && getchar() != EOF);
}

static void *pause_and_spin(void *unused)
{
	pause_for_test();
	return spin(unused);
}

static void *copy_page(void *to, int flags)
{
	char bytes[PAGE];

	memcpy(bytes, (void *)hot_apart, PAGE);
	to = mmap(to, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
	MUST(to != MAP_FAILED);
	memcpy(to, bytes, PAGE);
	__builtin___clear_cache(to, (char *)to + PAGE);
	MUST(!mprotect(to, PAGE, PROT_READ | PROT_EXEC));
	return to;
}

static void *run_library(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW), *function = library ? dlsym(library, name) : NULL;

	MUST(function);
	burn((void (*)(void))function, SECONDS);
	dlclose(library);
	return function;
}

static void run_from_memory(void)
{
	int from = open(arguments[0], O_RDONLY), to = memfd_create("program", 0);

	MUST(sendfile(to, from, NULL, 1 << 24) > 0 && fexecve(to, arguments, environ) == 0);
}

static void run(const char *mode)
{
	if (!strcmp(mode, "fork")) {
		if (fork())
			wait(NULL);
		else
			spin(NULL);
	} else if (!strcmp(mode, "orphan")) {
		if (!fork())
			spin(NULL);
	} else if (!strcmp(mode, "fork-and-exec")) {
		if (fork())
			exec_next(NULL);
		usleep(400000);
		burn(hot, 0.005);
	} else if (!strcmp(mode, "main-exits")) {
		in_thread(pause_and_spin);
	} else if (!strcmp(mode, "thread-execs")) {
		in_thread(exec_next);
	} else if (!strcmp(mode, "spin-and-exec")) {
		exec_next(spin(NULL));
	} else if (!strcmp(mode, "chroot")) {
		MUST(!chroot(*arguments++) && !chdir("/"));
		exec_next(NULL);
	} else if (!strcmp(mode, "memfd")) {
		run_from_memory();
	} else if (!strcmp(mode, "two-libraries")) {
		MUST(run_library(arguments[0], "first") == run_library(arguments[1], "other"));
	} else if (!strcmp(mode, "library-then-anonymous")) {
		uintptr_t page = (uintptr_t)run_library(arguments[0], "first") / PAGE * PAGE;

		burn((void (*)(void))copy_page((void *)page, MAP_FIXED), SECONDS);
	} else if (!strcmp(mode, "copied-text")) {
		copy_page((void *)hot_apart, MAP_FIXED);
		pause_for_test();
		burn(hot_apart, SECONDS);
	} else if (!strcmp(mode, "moved-text")) {
		void *to = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		MUST(mremap((void *)hot_apart, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) ==
		     to);
		burn((void (*)(void))to, SECONDS);
	} else {
		pause_and_spin(NULL);
	}
}

int main(int argc, char **argv)
{
	MUST(argc > 1);
	arguments = argv + 2;
	run(argv[1]);
	return 0;
}
