// service MODE SECONDS: says "ready", waits for a line, does one kind of work and prints its own measurements. It then
// says "done" and waits for its input to end.
package main

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var (
	sink  uint64
	last  []byte
	kept  [][]byte
	modes = map[string]func(time.Time){
		"chain": serve, "clock": readClock, "allocate": allocate, "contend": contend, "sleep": sleepInKernel,
		"own-profile": withOwnProfile, "collect": collect, "heap": writeHeap,
	}
)

func mix(value uint64) uint64 {
	for i := uint64(0); i < 100000; i++ {
		value = value*6364136223846793005 + i
	}
	return value
}

//go:noinline
func parse() { sink = mix(sink) }

//go:noinline
func handle() { parse() }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Counts the time until the end in CPU time, so that a busy machine gives as many samples as an idle one.
func cpuEnd(end time.Time) time.Duration { return cpuTime() + time.Until(end) }

func serve(end time.Time) {
	for limit := cpuEnd(end); cpuTime() < limit; {
		for i := 0; i < 100; i++ {
			handle()
		}
	}
}

// The clock is read on the system stack.
func readClock(end time.Time) {
	for limit := cpuEnd(end); cpuTime() < limit; {
		for i := 0; i < 10000; i++ {
			sink += uint64(time.Now().Nanosecond())
		}
	}
}

// Stopping the world happens on the system stack too.
func collect(end time.Time) {
	var stats runtime.MemStats
	for limit := cpuEnd(end); cpuTime() < limit; {
		for i := 0; i < 100; i++ {
			runtime.ReadMemStats(&stats)
		}
	}
}

func smallBuffer() []byte { return make([]byte, 1000+len(kept)%2) }

//go:noinline
func churn() { last = smallBuffer() }

//go:noinline
func leak() { kept = append(kept, make([]byte, 256<<10)) }

func allocate(time.Time) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := 0; i < 1000000; i++ {
		churn()
		if i%600 == 0 {
			leak()
		}
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	fmt.Println("allocated", after.TotalAlloc-before.TotalAlloc)
	fmt.Println("leaked", len(kept)*len(kept[0]))
}

//go:noinline
func holdLedger(ledger *sync.Mutex, taken chan<- bool, released *time.Time) {
	ledger.Lock()
	taken <- true
	time.Sleep(20 * time.Millisecond)
	*released = time.Now()
	ledger.Unlock()
}

func contend(end time.Time) {
	runtime.SetMutexProfileFraction(1)
	var ledger sync.Mutex
	var waited time.Duration
	var released time.Time
	taken := make(chan bool, 1)
	for time.Now().Before(end) {
		go holdLedger(&ledger, taken, &released)
		<-taken
		start := time.Now()
		ledger.Lock()
		// In Go's mutex profile a wait ends at the release, however long the waiter then needs to get a CPU.
		if released.After(start) {
			waited += released.Sub(start)
		}
		ledger.Unlock()
	}
	fmt.Println("waited", waited.Nanoseconds())
}

func sleepInKernel(end time.Time) {
	start := time.Now()
	for time.Now().Before(end) {
		_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 20e6}, nil)
	}
	fmt.Println("slept", time.Since(start).Nanoseconds())
}

// Ordinary library work under Go's own profiler, whose signal handler then shows in stacks as well.
func withOwnProfile(end time.Time) {
	file, _ := os.Create("own.pprof")
	runtime.SetCPUProfileRate(250)
	_ = pprof.StartCPUProfile(file)
	rows := make([]map[string]int, 2000)
	for i := range rows {
		rows[i] = map[string]int{"id": i * 7919 % 2003, "total" + strconv.Itoa(i%50): i}
	}
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestCompression)
	for time.Now().Before(end) {
		text, _ := json.Marshal(rows)
		packed.Reset()
		packer.Reset(&packed)
		_, _ = packer.Write(text)
		var read []map[string]int
		_ = json.Unmarshal(text, &read)
		sort.Slice(read, func(a, b int) bool { return read[a]["id"] < read[b]["id"] })
	}
	pprof.StopCPUProfile()
}

// The linker turns allocation sampling off in a program that can never read the records.
func writeHeap(time.Time) { _ = pprof.WriteHeapProfile(os.Stdout) }

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	input := bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	_, _ = input.ReadString('\n')
	modes[os.Args[1]](time.Now().Add(time.Duration(seconds * float64(time.Second))))
	fmt.Println("done")
	_, _ = io.Copy(io.Discard, input)
}
