// Fills 64 MiB and ends. It cannot read its allocation records, so the linker turns them off.
package main

import "time"

var kept [][]byte

//go:noinline
func fill() {
	block := make([]byte, 1<<20)
	for i := range block {
		block[i] = 1
	}
	kept = append(kept, block)
}

func main() {
	for i := 0; i < 64; i++ {
		fill()
		time.Sleep(2 * time.Millisecond)
	}
}
