/* Its argument says how often each marked line runs. It prints a sum. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

void never_called(void), also_never_called(void), spin(long turns), drive(long turns);
static volatile long sum;

APART void never_called(void)
{
	puts("never");
}

static inline __attribute__((always_inline)) void mix(long turn)
{
	sum = sum * 31 / (turn | 1) + turn; /* EACH TURN */
}

APART static void rare(long turn)
{
	sum = sum / (turn | 1) / (turn | 3) / (turn | 5) + turn; /* EACH TENTH */
}

APART void also_never_called(void)
{
	puts("nor this");
}

APART void spin(long turns)
{
	for (long turn = 0; turn < turns; turn++) {
		mix(turn); /* CALLS MIX */
		if (turn % 10 == 0)
			rare(turn);
	}
}

APART void drive(long turns)
{
	spin(turns);
	sum++;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		never_called();
		also_never_called();
		return 3;
	}
	drive(strtol(argv[1], NULL, 10));
	printf("%ld\n", sum);
	return 0;
}
