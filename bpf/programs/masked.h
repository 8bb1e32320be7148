#pragma once

#include <stdint.h>

/* The compiler would drop a mask that it knows to be needless, but the verifier needs to see it. */
static inline __attribute__((always_inline)) uint64_t masked(uint64_t index, uint64_t size)
{
#ifdef __bpf__
	__asm__ volatile("" : "+r"(index));
#endif
	return index & (size - 1);
}
