/*
 * opscope-index reads an ELF file from its standard input, and writes the file's names index
 * (libdb/images/names.h) to its standard output. Any user can craft a binary that misleads libelf,
 * so each process reads only one file, and first gives up every privilege.
 */
#include "libimage/indexed.h"
#include "libutil/file.h"
#include "libutil/helper.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <unistd.h>

#define MOST_CPU_SECONDS 20
#define LEAST_MEMORY_BYTES (512 * OP_MIB)

static bool set_limit(int resource, uint64_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return false;
	limit.rlim_cur = limit.rlim_max = OP_MIN(most, limit.rlim_max);
	return !setrlimit(resource, &limit);
}

/* The memory limit leaves room to map the file, and to hold its names twice over. */
static bool set_limits(uint64_t file_size)
{
	uint64_t most_bytes = LEAST_MEMORY_BYTES + 3 * file_size;

#ifdef __SANITIZE_ADDRESS__
	most_bytes = RLIM_INFINITY; /* The sanitizer reserves terabytes of addresses. */
#endif
	return set_limit(RLIMIT_AS, most_bytes) && set_limit(RLIMIT_CPU, MOST_CPU_SECONDS) &&
	       set_limit(RLIMIT_NOFILE, 0);
}

int main(int argc, char **argv)
{
	struct op_buffer index = { 0 };
	struct stat input;

	if (argc > 1 || fstat(STDIN_FILENO, &input) || !S_ISREG(input.st_mode)) {
		fprintf(stderr, "%s is run by opscoped, operf and opimport, and not by hand\n",
			argv[0]);
		return EXIT_FAILURE;
	}
	if (!op_helper_confine() || !set_limits((uint64_t)input.st_size))
		return EX_OSERR;
	const struct op_elf_file *file = op_elf_file_open(STDIN_FILENO, "");

	/* No exit handler runs, because one might try to open a file or to start a thread. */
	_exit(file && !op_failed(op_names_encode_file(file, &index)) &&
			      op_write_all(STDOUT_FILENO, index.at, index.len)
		      ? EXIT_SUCCESS
		      : EXIT_FAILURE);
}
