// The echo workload again, with each round trip timed.
package main

import (
	"io"
	"net"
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
