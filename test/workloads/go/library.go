// A shared library for another language to call.
package main

import "C"
import (
	"runtime"
	"time"
)

var sink uint64

//go:noinline
func churn() {
	for i := 0; i < 1000000; i++ {
		sink = sink*31 + uint64(i)
	}
}

//export Spin
func Spin(rounds C.int) {
	for ; rounds > 0; rounds-- {
		churn()
	}
}

//export Nap
func Nap(milliseconds C.int) {
	time.Sleep(time.Duration(milliseconds) * time.Millisecond)
}

var kept [][]byte

//export Allocate
func Allocate(mebibytes C.int) {
	for ; mebibytes > 0; mebibytes -= 8 {
		kept = append(kept[:0], make([]byte, 8<<20))
	}
}

// The linker turns Go's sampling off unless the program can read it.
//
//export CountRecords
func CountRecords() C.int {
	count, _ := runtime.MemProfile(nil, true)
	return C.int(count)
}

func main() {}
