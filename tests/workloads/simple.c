/* Spends its time in one function, which -DHOT=name renames. */
#include "spin.h"

#ifndef HOT
#define HOT hot
#endif

SPINNER(HOT)

#ifndef LIBRARY
int main(int argc, char **argv)
{
	burn(HOT, argc > 1 ? strtod(argv[1], NULL) : 0.25);
	return 0;
}
#endif
