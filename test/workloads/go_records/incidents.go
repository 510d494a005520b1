// incidents MODE [mutex] [block]: does one kind of work and prints its own measurements. The last two words turn on Go's
// profiles of those names. The mode "burst" starts and ends at once; the others say "ready", wait for a line, say "done"
// after the work, and wait for their input to end.
package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

var (
	last   []byte
	waited int64
	modes  = map[string]func(){"convoy": convoy, "two-locks": twoLocks, "paths": manyPaths, "huge": hugeTable, "heap": writeHeap}
)

func countWait(start time.Time) { atomic.AddInt64(&waited, int64(time.Since(start))) }

// Holds the lock for 20 ms while the waiters queue for it, again and again.
func queueBehind(hold func(*sync.Mutex, func()), waiters ...func(*sync.Mutex)) {
	var lock sync.Mutex
	for round := 0; round < 30; round++ {
		var group sync.WaitGroup
		hold(&lock, func() {
			for _, wait := range waiters {
				group.Add(1)
				go func(wait func(*sync.Mutex)) {
					wait(&lock)
					group.Done()
				}(wait)
			}
			time.Sleep(20 * time.Millisecond)
		})
		group.Wait()
	}
}

//go:noinline
func reloadPrices(lock *sync.Mutex, work func()) {
	lock.Lock()
	defer lock.Unlock()
	work()
}

//go:noinline
func rotateLog(lock *sync.Mutex, work func()) {
	lock.Lock()
	work()
	lock.Unlock()
}

//go:noinline
func quote(lock *sync.Mutex) {
	start := time.Now()
	lock.Lock()
	countWait(start)
	lock.Unlock()
}

//go:noinline
func order(lock *sync.Mutex) {
	start := time.Now()
	lock.Lock()
	countWait(start)
	lock.Unlock()
}

//go:noinline
func writeLog(lock *sync.Mutex) {
	start := time.Now()
	lock.Lock()
	countWait(start)
	lock.Unlock()
}

// Go's block profile also has the waits for the channel and the group, which are for no lock.
func convoy() {
	idle := make(chan bool)
	go func() { <-idle }()
	queueBehind(reloadPrices, quote, quote, quote, order)
	idle <- true
	fmt.Println("waited", waited)
}

func twoLocks() {
	done := make(chan bool)
	go func() {
		queueBehind(rotateLog, writeLog)
		done <- true
	}()
	queueBehind(reloadPrices, quote, quote, quote, quote)
	<-done
	fmt.Println("waited", waited)
}

func printAllocated(work func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	fmt.Println("allocated", after.TotalAlloc-before.TotalAlloc)
}

//go:noinline
func burst() {
	for i := 0; i < 3200; i++ {
		last = make([]byte, 64<<10)
		if i%16 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// Each number leads to an allocation by a stack of its own.
//
//go:noinline
func descend(path, depth int) {
	if depth == 0 {
		last = make([]byte, 1024)
	} else if path&1 == 0 {
		descend(path>>1, depth-1)
	} else {
		descend(path>>1, depth-1)
		last[0] = 1
	}
}

func takePaths(depth int) {
	printAllocated(func() {
		for path := 0; path < 1<<depth; path++ {
			descend(path, depth)
		}
	})
}

func manyPaths() { takePaths(15) }
func hugeTable() { takePaths(18) }

// The linker turns allocation sampling off in a program that can never read the records.
func writeHeap() { _ = pprof.WriteHeapProfile(os.Stdout) }

func main() {
	if os.Args[1] == "burst" {
		printAllocated(burst)
		return
	}
	if os.Args[1] == "paths" || os.Args[1] == "huge" {
		runtime.MemProfileRate = 1
	}
	for _, word := range os.Args[2:] {
		if word == "mutex" {
			runtime.SetMutexProfileFraction(1)
		} else {
			runtime.SetBlockProfileRate(1)
		}
	}
	var release int
	_, _ = fmt.Sscanf(runtime.Version(), "go1.%d", &release)
	fmt.Println("release", release)
	input := bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	_, _ = input.ReadString('\n')
	modes[os.Args[1]]()
	fmt.Println("done")
	_, _ = io.Copy(io.Discard, input)
}
