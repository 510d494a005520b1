// Stops the world a few times for each line of its input, "gc" or "stats", and prints the runtime's own sum
// of its collector's pauses. With GODEBUG=asyncpreemptoff=1 each stop lasts until the straggler makes a call, and
// meanwhile holds the thread of a goroutine that always has work.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

var running int32

//go:noinline
func spin(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i
	}
	return sum
}

func work(rounds int, signals chan<- bool) {
	signals <- true
	for atomic.LoadInt32(&running) != 0 {
		spin(rounds)
		runtime.Gosched()
	}
	signals <- true
}

func main() {
	runtime.GOMAXPROCS(3)
	debug.SetGCPercent(-1)
	fmt.Println("ready")
	var stats runtime.MemStats
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		signals := make(chan bool, 2)
		atomic.StoreInt32(&running, 1)
		go work(1000, signals)
		<-signals
		go work(100_000_000, signals)
		<-signals
		for i := 0; i < 4; i++ {
			if input.Text() == "gc" {
				runtime.GC()
			} else {
				runtime.ReadMemStats(&stats)
			}
			time.Sleep(5 * time.Millisecond)
		}
		atomic.StoreInt32(&running, 0)
		<-signals
		<-signals
		runtime.ReadMemStats(&stats)
		fmt.Printf("paused %d\nfinished %s\n", stats.PauseTotalNs, input.Text())
	}
}
