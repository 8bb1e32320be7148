/* Starts as many processes as its argument says. One in ten does a little work each second. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void work(void)
{
	for (unsigned round = 0;; round++) {
		size_t size = (size_t)(round % 7 + 1) << 17;
		char *volatile memory = malloc(size);

		memset(memory, 1, size);
		sleep(1);
		free(memory);
	}
}

int main(int argc, char **argv)
{
	for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
		if (fork())
			continue;
		if (i % 10 == 0)
			work();
		break;
	}
	return pause();
}
