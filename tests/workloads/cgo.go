// Go code that spends its time in C, which runs on another stack.
package main

// #include <time.h>
// __attribute__((noinline)) void in_c(void) {
//	for (clock_t end = clock() + 400000; clock() < end;)
//		for (int i = 0; i < 1000000; i++) __asm__ volatile("");
// }
import "C"

//go:noinline
func caller() { C.in_c() }

func main() { caller() }
