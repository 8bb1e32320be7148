/*
 * Runs two libraries in turn at one address. Built with -DFRAME=N it is such a library: both have
 * their code at the same offsets, but frames of different sizes.
 */
#include "spin.h"

#ifdef FRAME
SPINNER(HOT)

void enter(void);

static APART void framed(void)
{
	volatile char room[FRAME];

	room[0] = 0;
	burn(HOT, 0.05);
	room[1] = room[0];
}

void enter(void)
{
	framed();
	__asm__ volatile("");
}
#else
#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *last = NULL;

	for (int round = 0; round < 12; round++) {
		void *library = dlopen(argv[1 + round % (argc - 1)], RTLD_NOW);
		void *entry = library ? dlsym(library, "enter") : NULL;

		MUST(entry && (!last || entry == last));
		last = entry;
		((void (*)(void))entry)();
		MUST(!dlclose(library));
	}
	return 0;
}
#endif
