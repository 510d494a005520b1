// A shared library for another language to call.
package main

import "C"
import "time"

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

func main() {}
