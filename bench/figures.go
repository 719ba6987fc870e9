// Workloads whose figure is not time divided by operations, which is all that main prints.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"
)

var figures = map[string]func() float64{
	"echo-p99": func() float64 {
		timeEchoes()
		return percentile(timeEchoes(), 99)
	},
	"wake-p50":  func() float64 { return percentile(timeWakes(), 50) },
	"wake-p99":  func() float64 { return percentile(timeWakes(), 99) },
	"oversleep": func() float64 { return percentile(timeSleeps(), 50) },
	"trickle":   trickle,
}

func percentile(times []time.Duration, rank int) float64 {
	slices.Sort(times)
	return float64(times[len(times)*rank/100])
}

func init() {
	figure := figures[os.Args[1]]
	if figure == nil {
		return
	}
	go func() {
		workers, _ := strconv.Atoi(os.Args[2])
		runtime.GOMAXPROCS(workers)
		fmt.Println(figure())
		os.Exit(0)
	}()
	select {} // init is locked to the main thread, which would slow the workload
}
