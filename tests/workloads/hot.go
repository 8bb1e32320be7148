package main

import "time"

var sink uint64

//go:noinline
func hot() {
	for i := uint64(0); i < 1000000; i++ {
		sink = sink*31 + i
	}
}

//go:noinline
func middle() {
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
		hot()
	}
}

func main() { middle() }
