// Serves a page behind feature flags. With FAULTY=1, the flags are fetched under their write lock.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"time"
)

type flagStore struct {
	mutex sync.RWMutex
	flags map[string]bool
}

func fetchFlags() map[string]bool {
	reply, err := http.Get("http://127.0.0.1:" + os.Getenv("BACKEND") + "/flags")
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	var flags map[string]bool
	if err := json.NewDecoder(reply.Body).Decode(&flags); err != nil {
		log.Fatal(err)
	}
	return flags
}

func (store *flagStore) refresh() {
	if os.Getenv("FAULTY") == "1" {
		store.mutex.Lock()
		defer store.mutex.Unlock()
		store.flags = fetchFlags()
		return
	}
	flags := fetchFlags()
	store.mutex.Lock()
	defer store.mutex.Unlock()
	store.flags = flags
}

func (store *flagStore) flagEnabled(name string) bool {
	store.mutex.RLock()
	defer store.mutex.RUnlock()
	return store.flags[name]
}

func countViews(views <-chan string) {
	counts := map[string]int{}
	for path := range views {
		counts[path]++
	}
}

func main() {
	store := &flagStore{}
	go func() {
		for {
			store.refresh()
			time.Sleep(200 * time.Millisecond)
		}
	}()
	views := make(chan string, 100)
	for i := 0; i < 8; i++ {
		go countViews(views)
	}
	http.HandleFunc("/home", func(writer http.ResponseWriter, request *http.Request) {
		views <- request.URL.Path
		fmt.Fprintln(writer, "new layout:", store.flagEnabled("new-layout"))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
