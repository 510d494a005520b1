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
func Spin(milliseconds C.int) {
	for end := time.Now().Add(time.Duration(milliseconds) * time.Millisecond); time.Now().Before(end); {
		churn()
	}
}

func main() {}
