// Writes the Go runtime's own CPU, heap and mutex profiles into the current folder.
package main

import (
	"crypto/sha256"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte

//go:noinline
func keepBlocks() {
	for i := 0; i < 200; i++ {
		kept = append(kept, make([]byte, 64<<10))
	}
}

//go:noinline
func hashRecursively(depth int) {
	if depth > 0 {
		hashRecursively(depth - 1)
		return
	}
	for _, block := range kept[:10] {
		sha256.Sum256(block)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetMutexProfileFraction(1)
	keepBlocks()
	if err := pprof.StartCPUProfile(create("cpu.pprof")); err != nil {
		panic(err)
	}
	var mutex sync.Mutex
	var group sync.WaitGroup
	for worker := 0; worker < 3; worker++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for round := 0; round < 40; round++ {
				mutex.Lock()
				hashRecursively(round % 4)
				time.Sleep(100 * time.Microsecond)
				mutex.Unlock()
			}
		}()
	}
	group.Wait()
	pprof.StopCPUProfile()
	runtime.GC()
	for _, name := range []string{"heap", "mutex"} {
		if err := pprof.Lookup(name).WriteTo(create(name+".pprof"), 0); err != nil {
			panic(err)
		}
	}
}
