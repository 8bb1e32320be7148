/* Functions that burn CPU time and call nothing, so that a test knows where the samples belong. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define APART __attribute__((noinline, disable_tail_calls))
#else
#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define SPINNER(name)                                                                              \
	APART void name(void);                                                                     \
	APART void name(void)                                                                      \
	{                                                                                          \
		for (volatile int i = 0; i < 300000; i++)                                          \
			;                                                                          \
	}

static inline double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void burn(void (*spinner)(void), double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		spinner();
}

#define MUST(condition)                                                                            \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			perror(#condition);                                                        \
			exit(EXIT_FAILURE);                                                        \
		}                                                                                  \
	} while (0)
