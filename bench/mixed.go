// Three programs in miniature, each using several features. workloads/mixed.cpp does the same.
package main

import (
	"context"
	"sync"
	"time"
)

func scramble(bits uint64, rounds int) uint64 {
	for range rounds {
		bits ^= bits << 13
		bits ^= bits >> 7
		bits ^= bits << 17
	}
	return bits
}

// Each request asks four back ends at once, under a timeout, and is counted under a lock.
func gateway() int {
	const clients, requests, backends = 64, 1_000, 4
	type query struct {
		key   uint64
		reply chan uint64
	}
	var queues [backends]chan query
	for i := range queues {
		queues[i] = make(chan query, 64)
		defer close(queues[i])
		go func() {
			for q := range queues[i] {
				q.reply <- scramble(q.key, 16)
			}
		}()
	}
	var mu sync.Mutex
	served := 0
	group(clients, func(int) {
		for key := range uint64(requests) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			var answers [backends]uint64
			group(backends, func(i int) {
				reply := make(chan uint64, 1)
				select {
				case queues[i] <- query{key + 1, reply}:
				case <-ctx.Done():
					return
				}
				select {
				case answers[i] = <-reply:
				case <-ctx.Done():
				}
			})
			cancel()
			check(answers[0] != 0 && answers[0] == answers[backends-1])
			mu.Lock()
			served++
			mu.Unlock()
		}
	})
	check(served == clients*requests)
	return served
}

// Records of 64 bytes pass from one reader through four parsers to one writer.
func pipeline() int {
	const records, parsers = 500_000, 4
	type record [8]uint64
	raw, parsed := make(chan record, 128), make(chan record, 128)
	go func() {
		for id := range uint64(records) {
			raw <- record{id + 1}
		}
		close(raw)
	}()
	go func() {
		group(parsers, func(int) {
			for r := range raw {
				for i := 1; i < len(r); i++ {
					r[i] = scramble(r[i-1], 2)
				}
				parsed <- r
			}
		})
		close(parsed)
	}()
	var ids uint64
	for r := range parsed {
		check(r[7] != 0)
		ids += r[0]
	}
	check(ids == records*(records+1)/2)
	return records
}

// Four publishers send to 500 subscribers, each of which also watches for a stop and for silence.
func broadcast() int {
	const publishers, subscribers, messages = 4, 500, 250
	var roster sync.RWMutex
	var inboxes []chan int
	var joined sync.WaitGroup
	joined.Add(subscribers)
	stop := make(chan struct{})
	group(publishers+subscribers, func(who int) {
		if who < publishers {
			joined.Wait()
			for range messages {
				roster.RLock()
				for _, inbox := range inboxes {
					inbox <- 1
				}
				roster.RUnlock()
			}
			return
		}
		inbox := make(chan int, 8)
		roster.Lock()
		inboxes = append(inboxes, inbox)
		roster.Unlock()
		joined.Done()
		silence := time.NewTimer(time.Minute)
		for received := 0; received < publishers*messages; {
			silence.Reset(time.Minute)
			select {
			case n := <-inbox:
				received += n
			case <-stop:
				check(false)
			case <-silence.C:
				check(false)
			}
		}
		silence.Stop()
	})
	return publishers * subscribers * messages
}

func init() {
	workloads["gateway"] = gateway
	workloads["pipeline"] = pipeline
	workloads["broadcast"] = broadcast
}
