package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The caches lie outside Go's heap, which is so small that a busy node would collect it
// all the time. Under overload it is large, and a fixed percentage would multiply that.
// So the heap may grow by twice its size between collections, within these bounds.
const (
	leastHeadroom = 48 << 20
	mostHeadroom  = 256 << 20
	// Go's smallest heap grows with the percentage, and a small one collects too often.
	leastPercent, mostPercent = 50, 1000
)

// paceCollector sets Go's GC percentage, now and after each collection.
func paceCollector(percent uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), 1)
	headroom := min(max(2*live, leastHeadroom), mostHeadroom)
	// In steps, since each change stops the world.
	next := min(max(100*headroom/live, leastPercent), mostPercent) / leastPercent * leastPercent
	if next != percent {
		debug.SetGCPercent(int(next))
	}
	runtime.AddCleanup(new(*byte), paceCollector, next)
}
