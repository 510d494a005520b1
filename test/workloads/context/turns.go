// Two requests that take turns on one processor, in the same functions, so that only their labels tell them apart.
//
//	turns ROUNDS MS
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

var sink uint64

func cpuTime() time.Duration {
	const processClock = 2
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, processClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func compute(length time.Duration) time.Duration {
	start := cpuTime()
	for cpuTime()-start < length {
		for i := 0; i < 100000; i++ {
			sink = sink*31 + uint64(i)
		}
	}
	return cpuTime() - start
}

//go:noinline
func block(length time.Duration) {
	left := syscall.NsecToTimespec(int64(length))
	for syscall.Nanosleep(&left, &left) != nil {
	}
}

func serve(name string, rounds int, cpu, blocked time.Duration, own, other chan bool) {
	start := time.Now()
	var used time.Duration
	for i := 0; i < rounds; i++ {
		<-own
		used += compute(cpu)
		block(blocked)
		other <- true
	}
	fmt.Printf("%s_cpu %d\n%s_wait %d\n", name, used, name, time.Since(start)-used)
}

func main() {
	runtime.GOMAXPROCS(1)
	rounds, _ := strconv.Atoi(os.Args[1])
	number, _ := strconv.Atoi(os.Args[2])
	unit := time.Duration(number) * time.Millisecond
	input := bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	input.ReadString('\n')

	first, second := make(chan bool, 1), make(chan bool, 1)
	first <- true
	var group sync.WaitGroup
	start := func(labels []string, work func()) {
		group.Add(1)
		go func() {
			defer group.Done()
			pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { work() })
		}()
	}
	// As Grafana's SDK sets them, and as Datadog's does.
	start([]string{"trace_id", fmt.Sprintf("%032x", 0xa1), "span_id", fmt.Sprintf("%016x", 0xa2), "tenant", "north", "pid", "odd", "zone", "own"},
		func() { serve("first", rounds, 3*unit, unit, first, second) })
	start([]string{"trace id", fmt.Sprintf("%032X", 0xb1), "span id", "178", "local root span id", "18446744073709551615", "tenant", "south"},
		func() { serve("second", rounds, 2*unit, 2*unit, second, first) })
	group.Wait()
	compute(2 * unit)

	many := []string{"trace_id", fmt.Sprintf("%032x", 0xc1)}
	for key := 'a'; key < 'a'+14; key++ {
		many = append(many, string(key), "line\nbreak")
	}
	start(many, func() {
		fmt.Println("done")
		block(time.Hour)
	})
	input.ReadString('\n')
}
