/*
 * Maps and unmaps code, and writes perf maps in unusual ways, on x86-64. The first word chooses a
 * function below. "ready" is printed wherever the program then waits for a line of input.
 */
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REGIONS 50000
#define CHILDREN 150
#define PAGE 4096L

/* push %rbp; mov %rsp,%rbp; mov $1000000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret */
static const unsigned char loop[] = { 0x55, 0x48, 0x89, 0xe5, 0xb9, 0x40, 0x42, 0x0f,
				      0x00, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3 };

SPINNER(in_child)

static void wait_for_line(void)
{
	char byte;

	MUST(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) >= 0);
}

static char *map_code(char *address)
{
	char *code = mmap(address, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	MUST(code != MAP_FAILED);
	return code;
}

/* Maps many regions, unmaps them unless they are to be "live", and forks children that map more. */
static void crowd(char **words)
{
	char *area = mmap(NULL, 2 * PAGE * REGIONS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ready[2], go[2];
	char byte;

	MUST(area != MAP_FAILED && !munmap(area, 2 * PAGE * REGIONS) && !pipe(ready) && !pipe(go));
	for (long i = strcmp(*words, "live") ? REGIONS : REGIONS / 5; i--;) {
		char *code = map_code(area + 2 * PAGE * i);

		if (strcmp(*words, "live") != 0)
			munmap(code, PAGE);
		if (i % 200 == 0)
			usleep(2000); /* The pause keeps the kernel's ring from overflowing. */
	}
	for (long i = 0; i < CHILDREN; i++) {
		if (!fork()) {
			map_code(area + PAGE * (2 * i * 300 + 1));
			burn(in_child, 0.002);
			close(go[1]);
			_exit(write(ready[1], "", 1) != 1 || read(go[0], &byte, 1));
		}
		MUST(read(ready[0], &byte, 1) == 1);
	}
	wait_for_line();
	close(go[1]);
	while (wait(NULL) > 0)
		;
}

static APART void run_library(const char *path, void **library)
{
	MUST(*library || (*library = dlopen(path, RTLD_NOW)));
	burn((void (*)(void))dlsym(*library, "hot"), 0.15);
}

/* Runs a library, closes it, and later runs it again. */
static void unload(char **words)
{
	void *library = NULL;

	run_library(*words, &library);
	dlclose(library);
	wait_for_line();
	library = NULL;
	run_library(*words, &library);
}

/* Loads a library and exits. A child that has inherited it runs it for the first time later. */
static void bequeath(char **words)
{
	void *library = dlopen(*words, RTLD_NOW);

	MUST(library && !usleep(100000));
	if (fork())
		return;
	wait_for_line();
	run_library(*words, &library);
	wait_for_line();
}

/* Runs a while, and then becomes another program. */
static void become(char **words)
{
	burn(in_child, 0.1);
	MUST(!execvp(*words, words));
}

/* Writes a map whose middle line is for `code`. `how` is one of the words of `rewrite`. */
static void write_map(const char *how, const char *code, const char *name)
{
	char path[64], aside[70];
	int renames = !strcmp(how, "rename");

	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	snprintf(aside, sizeof aside, "%s.new", path);
	int fd = open(renames ? aside : path,
		      O_WRONLY | O_CREAT | (strcmp(how, "place") ? O_TRUNC : 0), 0644);
	FILE *file = fdopen(fd, "w");
	static unsigned long version;

	MUST(file);
	for (unsigned long i = 1; i <= 2000; i++)
		fprintf(file,
			strcmp(how, "snapshot") ? "%lx %lx %s %08lu\n"
						: "0x%016lx 0x%016lx %s %08lu\n",
			i == 1000 ? (uintptr_t)code : i * 64, sizeof loop,
			i == 1000 ? name : "other",
			i == 1000 ? 0
				  : (i + (i == 2000 && version < 25 ? version : 0)) *
					    0x9e3779b97f4a7c15 % 99999989);
	version++;
	MUST(!fclose(file) && (!renames || !rename(aside, path)));
}

/*
 * Runs "first" and then "later" at one address, and writes the map over and over: in "place", with
 * "truncate" or by "rename". With "snapshot" it writes the map as HotSpot does, after each run.
 */
static void rewrite(char **words)
{
	char *code = memcpy(map_code(NULL), loop, sizeof loop);
	int is_snapshot = !strcmp(*words, "snapshot");

	for (int i = 0; i < 60; i++) {
		if (!is_snapshot)
			write_map(*words, code, i < 30 ? "first" : "later");
		burn((void (*)(void))code, i < 30 ? 0.015 : 0.025);
		if (is_snapshot && (i == 10 || i == 59))
			write_map(*words, code, i < 30 ? "first" : "later");
	}
}

/* Announces code in a map that it closes, and runs that code before and after a wait. */
static void announce(char **words)
{
	char *code = memcpy(map_code(NULL), loop, sizeof loop);

	write_map("truncate", code, "first");
	burn((void (*)(void))code, 0.15);
	if (*words) {
		int fd = open(*words, O_RDWR | O_CREAT, 0644);
		void *marker = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

		MUST(marker != MAP_FAILED);
		burn((void (*)(void))code, 0.1);
		MUST(!munmap(marker, PAGE) && !close(fd));
	}
	wait_for_line();
	write_map("truncate", code, "later");
	burn((void (*)(void))code, 0.25);
}

/* Has generated code while its root is a folder, and then leaves that folder. */
static void visit(char **words)
{
	int outside = open("/", O_RDONLY);

	MUST(!chroot(*words));
	burn((void (*)(void))memcpy(map_code(NULL), loop, sizeof loop), 0.2);
	MUST(!fchdir(outside) && !chroot("."));
	wait_for_line();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **words);
	} modes[] = { { "crowd", crowd },   { "unload", unload },   { "bequeath", bequeath },
		      { "become", become }, { "rewrite", rewrite }, { "announce", announce },
		      { "visit", visit } };

	for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++)
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run(argv + 2);
	return 0;
}
