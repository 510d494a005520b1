// Compresses events for an archive. With FAULTY=1, no gzip writer is used twice.
package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

var (
	reuseWriters  = os.Getenv("FAULTY") != "1"
	idleWriters   sync.Pool
	archivedBytes atomic.Int64
)

func compressEvent(event []byte) []byte {
	var packed bytes.Buffer
	writer, found := idleWriters.Get().(*gzip.Writer)
	if found {
		writer.Reset(&packed)
	} else {
		writer = gzip.NewWriter(&packed)
	}
	if _, err := writer.Write(event); err != nil {
		log.Fatal(err)
	}
	if err := writer.Close(); err != nil {
		log.Fatal(err)
	}
	if reuseWriters {
		idleWriters.Put(writer)
	}
	return packed.Bytes()
}

func archiveEvents(events <-chan []byte) {
	for event := range events {
		archivedBytes.Add(int64(len(event)))
	}
}

func main() {
	events := make(chan []byte, 256)
	for i := 0; i < 4; i++ {
		go archiveEvents(events)
	}
	go func() {
		for range time.Tick(2 * time.Second) {
			log.Println("archived bytes:", archivedBytes.Load())
		}
	}()
	http.HandleFunc("/ingest", func(writer http.ResponseWriter, _ *http.Request) {
		for item := 0; item < 50; item++ {
			events <- compressEvent(fmt.Appendf(nil, `{"type":"view","item":%d}`, item))
		}
		fmt.Fprintln(writer, "accepted")
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
