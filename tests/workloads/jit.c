/*
 * A small JIT for x86-64. Its words choose what it does: "map" or "dump" for how it tells of its
 * code, and any of "late", "buffered", "stop", "reuse", "again", "memfd", "remove" and "brief".
 */
#include "spin.h"

#include <elf.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* push %rbp; mov %rsp,%rbp; mov $1000000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret */
static const unsigned char loop[] = { 0x55, 0x48, 0x89, 0xe5, 0xb9, 0x40, 0x42, 0x0f,
				      0x00, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3 };
static char **words;
static FILE *file;

static int has(const char *word)
{
	for (char **at = words; *at; at++)
		if (!strcmp(*at, word))
			return 1;
	return 0;
}

static void put(uint64_t value, size_t size)
{
	fwrite(&value, size, 1, file);
}

static void put_record_head(uint32_t type, size_t body_size)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	put(type, 4);
	put(16 + body_size, 4);
	put((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec, 8);
}

static void announce(void *code, const char *name)
{
	static uint64_t index;
	const uint64_t address = (uintptr_t)code;

	if (has("dump")) {
		put_record_head(2, 32 + sizeof "script.js");
		put(address, 8), put(1, 8), put(address, 8), put(42, 8);
		fwrite("script.js", sizeof "script.js", 1, file);
		put_record_head(0, 40 + strlen(name) + 1 + sizeof loop);
		put((uint64_t)getpid(), 4), put((uint64_t)getpid(), 4);
		put(address, 8), put(address, 8), put(sizeof loop, 8), put(index++, 8);
		fwrite(name, strlen(name) + 1, 1, file);
		fwrite(loop, sizeof loop, 1, file);
	} else {
		fprintf(file, "%lx %zx %s\n", address, sizeof loop, name);
	}
	if (!has("buffered"))
		fflush(file);
}

static void open_file(const char *path)
{
	MUST((file = fopen(path, "w+")));
	if (!has("dump"))
		return;
	put(0x4a695444, 4), put(1, 4), put(40, 4), put(EM_X86_64, 4);
	put(0, 4), put((uint64_t)getpid(), 4), put(0, 8), put(0, 8);
	fflush(file);
	MUST(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) != MAP_FAILED);
}

static APART void run_code(void *code)
{
	burn((void (*)(void))code, has("brief") ? 0.002 : 0.3);
}

int main(int argc, char **argv)
{
	char path[64];

	words = argv + (argc > 0);
	int fd = has("memfd") ? memfd_create("code", 0) : -1;

	MUST(fd < 0 || !ftruncate(fd, 4096));
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	MUST(code != MAP_FAILED);
	memcpy(code, loop, sizeof loop);
	snprintf(path, sizeof path, has("dump") ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	if ((has("map") || has("dump")) && !has("late")) {
		open_file(path);
		announce(code, "jit first");
	}
	run_code(code);
	if (has("stop"))
		raise(SIGSTOP);
	if (has("reuse")) {
		announce(code, "jit second");
		run_code(code);
	}
	if (has("again")) {
		announce(memcpy((char *)code + 64, loop, sizeof loop), "jit first");
		run_code((char *)code + 64);
	}
	if (has("late")) {
		open_file(path);
		announce(code, "jit first");
	}
	if (has("remove"))
		unlink(path);
	printf("%s\n", path);
	return 0;
}
