// A shop on net/http, with an idle pool and a periodic job. Each route has one fault when FAULTY is 1.
package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	_ "net/http/pprof"
	"os"
	"sync"
	"time"
)

var (
	faulty   = os.Getenv("FAULTY") == "1"
	ledger   sync.Mutex
	balance  int
	lastPage []*string
)

func sendMail(jobs chan int) {
	for range jobs {
	}
}

func flushMetrics() {
	for range time.Tick(100 * time.Millisecond) {
		sha256.Sum256(make([]byte, 50000))
	}
}

func audit() {
	for {
		ledger.Lock()
		if faulty {
			time.Sleep(300 * time.Millisecond)
		}
		ledger.Unlock()
		time.Sleep(50 * time.Millisecond)
	}
}

func readBalance() int {
	ledger.Lock()
	defer ledger.Unlock()
	return balance
}

func fetchPrices() int {
	reply, err := http.Get("http://127.0.0.1:" + os.Getenv("BACKEND"))
	if err != nil {
		panic(err)
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func notify(done chan int) {
	done <- 1
}

func signToken() [32]byte {
	var sum [32]byte
	for i := 0; i < 20000; i++ {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

func renderPage() int {
	count := 100
	if faulty {
		count = 150000
	}
	var rows []*string
	for i := 0; i < count; i++ {
		row := string(make([]byte, 200))
		rows = append(rows, &row)
	}
	lastPage = rows
	return len(rows)
}

func main() {
	jobs := make(chan int)
	for i := 0; i < 50; i++ {
		go sendMail(jobs)
	}
	go flushMetrics()
	go audit()
	http.HandleFunc("/balance", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, readBalance()) })
	http.HandleFunc("/prices", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, fetchPrices()) })
	http.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, signToken()) })
	http.HandleFunc("/page", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, renderPage()) })
	http.HandleFunc("/order", func(w http.ResponseWriter, r *http.Request) {
		done := make(chan int)
		go notify(done)
		if !faulty {
			<-done
		}
	})
	panic(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
