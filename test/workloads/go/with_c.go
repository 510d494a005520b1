// Spends its time in C, called from Go, until its input ends. It keeps no allocation records.
package main

/*
static __attribute__((noinline)) void checksum(unsigned rounds)
{
	for (unsigned round = 0; round < rounds; round++)
		__asm__ volatile("");
}

static __attribute__((noinline)) void verify(void)
{
	checksum(3000000);
	__asm__ volatile("" ::: "memory");
}
*/
import "C"

import (
	"fmt"
	"io"
	"os"
)

//go:noinline
func store() { C.verify() }

func main() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	fmt.Println("ready")
	for {
		store()
	}
}
