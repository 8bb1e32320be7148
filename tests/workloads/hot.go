package main

import "syscall"

var sink uint64

//go:noinline
func hot() {
	for i := uint64(0); i < 1000000; i++ {
		sink = sink*31 + i
	}
}

// Runs for half a second of CPU time, so that a busy machine gives as many samples.
//
//go:noinline
func middle() {
	var used syscall.Rusage

	for syscall.Getrusage(syscall.RUSAGE_SELF, &used) == nil && used.Utime.Nano() < 500e6 {
		hot()
	}
}

func main() { middle() }
