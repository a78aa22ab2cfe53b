package main

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
)

// grace is how long the last operations may take before they count as failed.
const grace = 30 * time.Second

// load is a closed loop: each caller waits for an answer before it asks again.
type load struct {
	callers int
	op      operation
	// clients, if not 0, is how many they share. Otherwise each system gets its best number.
	clients int
	// weight, if not 0, is what an operation adds to the rate: the keys in a batch.
	weight int
	// perSecond, if not 0, holds the callers to that rate between them.
	perSecond int
}

// caller is one goroutine's state. It shares none, to keep the generator cheap.
type caller struct {
	tally
	id, callers int
	round       int
	cluster     *cluster
	store       store
	data        dataset
	value       value
	inserted    []keyID       // the keys that it has added to the data
	events      <-chan string // of its watch, once it has one
	// began is when the operation did. One that first prepares may move it on.
	began time.Time
}

func newCaller(s store, data dataset) *caller {
	return &caller{store: s, data: data, value: data.newValue(), callers: 1}
}

// turn numbers the current operation, uniquely among all callers.
func (c *caller) turn() int { return c.round*c.callers + c.id }

// window is the time that is measured. What comes before it is a warm-up, of
// which only errors count.
type window struct{ start, end time.Time }

func newWindow(length time.Duration) window {
	start := time.Now().Add(min(time.Second, length/2))
	return window{start, start.Add(length)}
}

// drive applies the load from now until the window ends and every operation is over.
func (l load) drive(ctx context.Context, c *cluster, w window) outcome {
	origin := time.Now()
	callers := make([]*caller, l.callers)
	var wg sync.WaitGroup
	for i := range callers {
		callers[i] = newCaller(c.stores[i%len(c.stores)], c.data)
		callers[i].id, callers[i].callers, callers[i].cluster = i, l.callers, c
		wg.Go(func() { l.loop(ctx, callers[i], origin, w) })
	}
	wg.Wait()
	total := outcome{elapsed: time.Since(w.start), weight: max(l.weight, 1)}
	for i := range callers {
		total.add(callers[i].tally)
	}
	return total
}

func (l load) loop(ctx context.Context, c *caller, origin time.Time, w window) {
	// Callers would contend for the channel of a shared context. And it has no
	// deadline, for which gRPC would set timers on every call.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(time.Until(w.end)+grace, cancel).Stop()

	for now := time.Now(); now.Before(w.end) && ctx.Err() == nil; c.round++ {
		if l.perSecond > 0 {
			due := origin.Add(time.Duration(c.turn()) * time.Second / time.Duration(l.perSecond))
			if due.After(w.end) || rpc.Sleep(ctx, due.Sub(now)) != nil {
				return
			}
			// One that is late counts from when it was due, or a stall would hide itself.
			if late := due.Before(now); late {
				now = due
			} else {
				now = time.Now()
			}
		}
		c.began = now
		err := l.op(ctx, c)
		// One reading of the clock ends this operation and begins the next.
		now = time.Now()
		c.record(now.Sub(c.began), err)
		if now.Before(w.start) {
			c.forgetTimes()
		}
	}
}
