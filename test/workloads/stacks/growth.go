// New goroutines outgrow their stacks, three times as often under one caller as under another.
package main

import (
	"fmt"
	"runtime"
	"syscall"
)

//go:noinline
func deepen(levels int) byte {
	var room [300]byte
	room[levels] = 1
	if levels == 0 {
		return room[0]
	}
	return deepen(levels-1) + room[levels/2]
}

//go:noinline
func often(done chan byte) { done <- deepen(250) }

//go:noinline
func seldom(done chan byte) { done <- deepen(250) }

func cpuNs() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func main() {
	runtime.GOMAXPROCS(1)
	done := make(chan byte)
	rounds := 0
	for ; cpuNs() < 700e6; rounds++ {
		for _, start := range []func(chan byte){often, often, often, seldom} {
			go start(done)
			<-done
		}
	}
	fmt.Println("rounds", rounds)
}
