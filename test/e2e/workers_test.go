package e2e

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// workers are the goroutines behind a test's traffic.
type workers struct {
	t       *testing.T
	started int
	stopped atomic.Bool
	running sync.WaitGroup
}

func newWorkers(t *testing.T) *workers {
	w := &workers{t: t}
	t.Cleanup(w.stop)
	return w
}

// repeat starts a worker. An error from step ends it, and fails the test.
func (w *workers) repeat(step func(*rand.Rand) error) {
	w.started++
	rng := dice(w.started)
	w.running.Go(func() {
		for !w.stopped.Load() {
			if err := step(rng); err != nil {
				if w.t.Context().Err() == nil {
					w.t.Error(err)
				}
				return
			}
		}
	})
}

// stop lets the steps in progress finish, so that their outcomes are known.
func (w *workers) stop() {
	w.stopped.Store(true)
	w.running.Wait()
}

// think keeps a worker from taking the cores from the nodes.
func think(rng *rand.Rand) { time.Sleep(time.Duration(rng.Int64N(int64(8 * time.Millisecond)))) }
