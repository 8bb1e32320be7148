/* 60% of its time goes to the program, 30% to a library on a second thread, 10% to the program. */
#include "spin.h"

#include <pthread.h>

void thirty(void);
void sixty(void);
SPINNER(ten)

static double total = 2;

APART void sixty(void)
{
	unsigned long x = 1;

	for (int i = 0; i < 20000; i++) {
		x = x * x / (x | 3) * x / (x | 5) * x / (x | 9) + 11; /* HOT LINE */
	}
	__asm__ volatile("" : : "r"(x));
}

static void *second_thread(void *unused)
{
	burn(thirty, 0.3 * total);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	total = argc > 1 ? strtod(argv[1], NULL) : total;
	MUST(!pthread_create(&thread, NULL, second_thread, NULL));
	burn(sixty, 0.6 * total);
	burn(ten, 0.1 * total);
	pthread_join(thread, NULL);
	printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
	return 0;
}
