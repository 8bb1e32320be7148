/*
 * "files N": small reads and writes. "switches N": two processes hand a byte to and fro. Prints its
 * seconds.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int pass_on(int from, int to, size_t size, long count)
{
	char bytes[512];

	for (long i = 0; i < count; i++)
		if (read(from, bytes, size) <= 0 || write(to, bytes, size) <= 0)
			return 1;
	return 0;
}

int main(int argc, char **argv)
{
	int there[2], back[2];

	if (argc != 3 || pipe(there) || pipe(back))
		return 1;
	long count = strtol(argv[2], NULL, 10);
	double start = now();

	if (!strcmp(argv[1], "files")) {
		if (pass_on(open("/dev/zero", O_RDONLY), open("/dev/null", O_WRONLY), 512, count))
			return 1;
	} else if (!fork()) {
		return pass_on(there[0], back[1], 1, count);
	} else if (write(there[1], "", 1) != 1 || pass_on(back[0], there[1], 1, count)) {
		return 1;
	}
	printf("%f\n", now() - start);
	return 0;
}
