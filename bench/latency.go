// Latency and waste in a runtime that is mostly idle. workloads/latency.cpp does the same.
package main

import (
	"syscall"
	"time"
)

const pause = time.Millisecond
const samples = 400

func timeWakes() []time.Duration {
	const receivers = 4
	taken := make([]time.Duration, samples)
	var inboxes [receivers]chan time.Time
	for i := range inboxes {
		inboxes[i] = make(chan time.Time)
	}
	group(receivers+1, func(who int) {
		if who < receivers {
			for i := who; i < samples; i += receivers {
				taken[i] = time.Since(<-inboxes[who])
			}
			return
		}
		for i := range samples {
			time.Sleep(pause)
			inboxes[i%receivers] <- time.Now()
		}
	})
	return taken
}

func timeSleeps() []time.Duration {
	late := make([]time.Duration, samples)
	for i := range late {
		start := time.Now()
		time.Sleep(pause)
		late[i] = time.Since(start) - pause
	}
	return late
}

func processorTime() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func trickle() float64 {
	before := processorTime()
	for range samples {
		go func() {}()
		time.Sleep(pause)
	}
	return float64(processorTime()-before) / samples
}
