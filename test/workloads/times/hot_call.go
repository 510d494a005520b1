// Two functions that are too large to be inlined without a profile. One is hot, and the other is not.
package main

import (
	"fmt"
	"time"
)

func mix(state uint64) uint64 {
	for round := uint64(0); round < 8; round++ {
		state = (state^state>>30)*0x9d2c5680b5297a4d + (state^state>>27)*0x68e31da41b56c4e9 + round
		state = (state^state>>31)*0x9d2c5680b5297a4d + (state^state>>29)*0x68e31da41b56c4e9 + round
		state = (state^state>>28)*0x9d2c5680b5297a4d + (state^state>>26)*0x68e31da41b56c4e9 + round
		state = (state^state>>25)*0x9d2c5680b5297a4d + (state^state>>24)*0x68e31da41b56c4e9 + round
	}
	return state
}

func rare(state uint64) {
	fmt.Println("state", state)
	fmt.Println("low", state&0xffff)
}

func main() {
	state := uint64(1)
	for end := time.Now().Add(time.Second); time.Now().Before(end); {
		for i := 0; i < 100000; i++ {
			state = mix(state)
		}
	}
	rare(state)
}
