package rpc

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// idleTime is how long a worker waits for more to do.
const idleTime = time.Second

// Workers runs functions concurrently, on goroutines that it reuses. A new one would
// spend a good part of a short call on growing its stack.
type Workers struct {
	ctx  context.Context
	idle chan func()
}

// NewWorkers returns workers that stop waiting for more when ctx ends.
func NewWorkers(ctx context.Context) *Workers { return &Workers{ctx, make(chan func())} }

// Go runs do, without waiting for it or for anything else.
func (w *Workers) Go(do func()) {
	select {
	case w.idle <- do:
	default:
		go w.work(do)
	}
}

func (w *Workers) work(do func()) {
	ticker := time.NewTicker(idleTime)
	defer ticker.Stop()
	for worked := true; ; {
		if do != nil {
			do()
			worked = true
		}
		select {
		case do = <-w.idle:
		case <-ticker.C:
			if !worked {
				return
			}
			do, worked = nil, false
		case <-w.ctx.Done():
			return
		}
	}
}

// Each calls do for 0 to n-1, at most width at a time, and returns the error of the
// lowest that fails.
func (w *Workers) Each(n, width int, do func(i int) error) error {
	var (
		next     atomic.Int64
		running  sync.WaitGroup
		failures = make([]error, n)
	)
	drain := func() {
		defer running.Done()
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			failures[i] = do(i)
		}
	}
	running.Add(1)
	for range min(n, width) - 1 {
		running.Add(1)
		w.Go(drain)
	}
	drain()
	running.Wait()
	return cmp.Or(failures...)
}
