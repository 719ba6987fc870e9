// The echo workload again, with each round trip timed. Prints the 99th percentile in nanoseconds.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"
)

func timeEchoes() []time.Duration {
	const clients, trips = 100, 2_000
	taken := make([]time.Duration, clients*trips)
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go group(clients, func(int) {
		conn, _ := listener.Accept()
		buf := make([]byte, 64)
		for n, err := conn.Read(buf); err == nil; n, err = conn.Read(buf) {
			conn.Write(buf[:n])
		}
	})
	group(clients, func(client int) {
		conn, _ := net.Dial("tcp", listener.Addr().String())
		defer conn.Close()
		buf := make([]byte, 64)
		for trip := range trips {
			start := time.Now()
			conn.Write(buf)
			_, err := io.ReadFull(conn, buf)
			taken[client*trips+trip] = time.Since(start)
			check(err == nil)
		}
	})
	return taken
}

// main divides time by operations, which is not the figure here, so this runs in its place.
func init() {
	if os.Args[1] != "echo-p99" {
		return
	}
	go func() {
		workers, _ := strconv.Atoi(os.Args[2])
		runtime.GOMAXPROCS(workers)
		timeEchoes()
		taken := timeEchoes()
		slices.Sort(taken)
		fmt.Println(taken[len(taken)*99/100].Nanoseconds())
		os.Exit(0)
	}()
	select {} // init is locked to the main thread, which would slow the workload
}
