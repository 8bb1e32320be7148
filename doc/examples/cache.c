/* A workload for the guide to memory: for four seconds it keeps results that it never frees. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESULT_BYTES (512 << 10)

static char *volatile last;

static __attribute__((noinline)) void cache_result(void)
{
	last = malloc(RESULT_BYTES);
	if (last)
		memset(last, 1, RESULT_BYTES);
	__asm__ volatile(""); /* This keeps the function on the stack during memset. */
}

int main(void)
{
	for (int i = 0; i < 400; i++) {
		cache_result();
		usleep(10000);
	}
	return 0;
}
