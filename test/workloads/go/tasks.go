// Goroutines that wait in known ways, and time themselves. It imports nothing for profiling.
//
//	go_tasks waits SECONDS [CROWD [scattered]]   400 goroutines take turns at each kind of wait, beside idle ones
//	go_tasks waits SECONDS CROWD regulars        12 that are scattered among those keep to one kind each
//	go_tasks service                             requests that are held up, beside the usual idle goroutines
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

//go:noinline
func queueForLock(pause time.Duration, _ net.Conn) {
	var lock sync.Mutex
	lock.Lock()
	time.AfterFunc(pause, lock.Unlock)
	lock.Lock()
}

//go:noinline
func receiveResult(pause time.Duration, _ net.Conn) { <-time.After(pause) }

//go:noinline
func awaitHelpers(pause time.Duration, _ net.Conn) {
	var group sync.WaitGroup
	group.Add(1)
	time.AfterFunc(pause, group.Done)
	group.Wait()
}

// Nothing in a runtime.g tells this one from the next.
//
//go:noinline
func backOff(pause time.Duration, _ net.Conn) { time.Sleep(pause) }

//go:noinline
func keepPace(pause time.Duration, _ net.Conn) { time.Sleep(2 * pause) }

//go:noinline
func callBackend(pause time.Duration, backend net.Conn) {
	message := []byte{byte(pause / time.Millisecond)}
	_, err := backend.Write(message)
	must(err)
	_, err = backend.Read(message)
	must(err)
}

//go:noinline
func readRequest(client net.Conn, message []byte) bool {
	_, err := client.Read(message)
	return err == nil
}

func answer(client net.Conn) {
	for message := make([]byte, 1); readRequest(client, message); client.Write(message) {
		time.Sleep(time.Duration(message[0]) * time.Millisecond)
	}
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	return listener
}

func acceptClients(listener net.Listener) {
	for {
		client, err := listener.Accept()
		must(err)
		go answer(client)
	}
}

func dial(listener net.Listener) net.Conn {
	connection, err := net.Dial("tcp", listener.Addr().String())
	must(err)
	return connection
}

//go:noinline
func takeJobs(jobs chan int) {
	for range jobs {
	}
}

func waits(seconds, crowd int, mode string) {
	clients := 400
	if mode == "regulars" {
		clients = 12
	}
	kinds := []struct {
		name   string
		wait   func(time.Duration, net.Conn)
		waited int64
	}{
		{name: "queueForLock", wait: queueForLock}, {name: "receiveResult", wait: receiveResult},
		{name: "awaitHelpers", wait: awaitHelpers}, {name: "backOff", wait: backOff},
		{name: "keepPace", wait: keepPace}, {name: "callBackend", wait: callBackend},
	}
	listener, jobs, start := listen(), make(chan int), make(chan int)
	go acceptClients(listener)
	var group sync.WaitGroup
	var end time.Time
	for client, started := 0, 0; client < clients; client++ {
		for ; started < crowd && (mode == "" || started*clients < crowd*(client+1)); started++ {
			go takeJobs(jobs)
		}
		group.Add(1)
		go func(client int, random *rand.Rand, backend net.Conn) {
			for <-start; time.Now().Before(end); {
				kind, before := &kinds[random.Intn(len(kinds))], time.Now()
				if mode == "regulars" {
					kind = &kinds[client%len(kinds)]
				}
				kind.wait(time.Duration(10+random.Intn(40))*time.Millisecond, backend)
				atomic.AddInt64(&kind.waited, int64(time.Since(before)))
			}
			group.Done()
		}(client, rand.New(rand.NewSource(int64(client))), dial(listener))
	}
	end = time.Now().Add(time.Duration(seconds) * time.Second)
	close(start)
	group.Wait()
	fmt.Println("port", listener.Addr().(*net.TCPAddr).Port)
	for _, kind := range kinds {
		fmt.Println(kind.name, kind.waited)
	}
}

var configLock sync.Mutex

//go:noinline
func readConfig(http.ResponseWriter, *http.Request) { configLock.Lock() }

//go:noinline
func awaitNothing(http.ResponseWriter, *http.Request) { <-make(chan int) }

//go:noinline
func fetch(url string) {
	response, err := http.Get(url)
	must(err)
	io.Copy(io.Discard, response.Body)
	response.Body.Close()
}

func fetchSecurely(name string, useHTTP2 bool) {
	asked := make(chan int)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		asked <- 1
		awaitNothing(writer, request)
	}))
	server.EnableHTTP2 = useHTTP2
	server.StartTLS()
	fmt.Println(name, server.Listener.Addr().(*net.TCPAddr).Port)
	go fetchWith(server.Client(), server.URL)
	<-asked
}

//go:noinline
func fetchWith(client *http.Client, url string) { client.Get(url) }

//go:noinline
func deliver(results chan int) { results <- 1 }

//go:noinline
func flushOnTick() {
	for ticker := time.NewTicker(50 * time.Millisecond); ; {
		<-ticker.C
	}
}

//go:noinline
func sendHeartbeats(stop chan int) {
	for ticker := time.NewTicker(50 * time.Millisecond); ; {
		select {
		case <-ticker.C:
		case <-stop:
		}
	}
}

func lead() { sendHeartbeats(make(chan int)) }

//go:noinline
func awaitSignal(signals chan int) { <-signals }

func watch(signals chan int) { awaitSignal(signals) }

//go:noinline
func descend(depth int) int {
	var padding [64]int
	if depth == 0 {
		select {}
	}
	padding[depth%64] = depth
	return descend(depth-1) + padding[depth/7%64]
}

func deep()    { descend(300) }
func tooDeep() { descend(1000) }

//go:noinline
func followClient(writer http.ResponseWriter, _ *http.Request) {
	client, _, err := writer.(http.Hijacker).Hijack()
	must(err)
	client.Read(make([]byte, 1))
}

//go:noinline
func selectJobs(jobs, stop chan int) {
	for {
		select {
		case <-jobs:
		case <-stop:
		}
	}
}

type database struct{ driver.Conn }

func (database) Connect(context.Context) (driver.Conn, error) { return database{}, nil }
func (database) Driver() driver.Driver                        { return nil }

//go:noinline
func borrowConnection(pool *sql.DB) { pool.Conn(context.Background()) }

func startPools() {
	pool := sql.OpenDB(database{})
	pool.SetMaxOpenConns(1)
	borrowConnection(pool)
	jobs, stop := make(chan int), make(chan int)
	for i := 0; i < 4; i++ {
		go borrowConnection(pool)
		go func() { selectJobs(jobs, stop) }()
	}
	go func() {
		for ; ; time.Sleep(20 * time.Millisecond) {
			jobs <- 1
		}
	}()
}

func service() {
	configLock.Lock()
	http.HandleFunc("/config", readConfig)
	http.HandleFunc("/nothing", awaitNothing)
	http.HandleFunc("/follow", followClient)
	http.HandleFunc("/quick", func(http.ResponseWriter, *http.Request) {})
	web, backend, jobs := listen(), listen(), make(chan int)
	go http.Serve(web, nil)
	go acceptClients(backend)
	url := "http://" + web.Addr().String()
	for i := 0; i < 12; i++ {
		go fetch(url + "/config")
		go takeJobs(jobs)
	}
	for i := 0; i < 3; i++ {
		go fetch(url + "/nothing")
	}
	fetchSecurely("http1", false)
	fetchSecurely("http2", true)
	fmt.Println("web", web.Addr().(*net.TCPAddr).Port)
	spare, follower := dial(backend), dial(web)
	fmt.Fprint(follower, "GET /follow HTTP/1.1\r\nHost: shop\r\n\r\n")
	startPools()
	fetch(url + "/quick")
	go flushOnTick()
	go lead()
	go watch(make(chan int))
	go deep()
	go tooDeep()
	runtime.GC()
	fmt.Println("ready")
	for start, leaked := time.Now(), 0; ; time.Sleep(10 * time.Millisecond) {
		for ; leaked < int(time.Since(start)/(5*time.Millisecond)); leaked++ {
			go deliver(make(chan int))
		}
		runtime.KeepAlive(spare)
		runtime.KeepAlive(follower)
	}
}

func main() {
	if os.Args[1] == "service" {
		service()
	}
	arguments := append(os.Args[2:], "0", "")
	seconds, _ := strconv.Atoi(arguments[0])
	crowd, _ := strconv.Atoi(arguments[1])
	waits(seconds, crowd, arguments[2])
}
