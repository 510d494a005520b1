// Keeps allocation records, and also takes memory in C. It ends with its input.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"io"
	"os"
	"runtime/pprof"
)

func main() {
	C.free(C.calloc(1, 1<<20))
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = pprof.WriteHeapProfile(io.Discard)
}
