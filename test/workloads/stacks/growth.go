// New goroutines outgrow their stacks, three times as often under one caller as under another. With an argument it
// says "ready", waits for a line, works briefly, says "done" and waits for another.
package main

import (
	"fmt"
	"os"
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

func grow(ns int64) {
	done := make(chan byte)
	rounds := 0
	for end := cpuNs() + ns; cpuNs() < end; rounds++ {
		for _, start := range []func(chan byte){often, often, often, seldom} {
			go start(done)
			<-done
		}
	}
	fmt.Println("rounds", rounds)
}

func main() {
	runtime.GOMAXPROCS(1)
	if len(os.Args) == 1 {
		grow(700e6)
		return
	}
	fmt.Println("ready")
	fmt.Scanln()
	grow(200e6)
	fmt.Println("done")
	fmt.Scanln()
}
