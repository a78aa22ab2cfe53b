package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
)

// workers are the goroutines behind a test's traffic.
type workers struct {
	*cluster
	stopped atomic.Bool
	running sync.WaitGroup
}

func (c *cluster) newWorkers() *workers {
	w := &workers{cluster: c}
	c.t.Cleanup(w.stop)
	return w
}

// repeat starts a worker. An error from step ends it, and fails the test.
func (w *workers) repeat(step func(*rand.Rand) error) {
	w.workerCount++
	rng := dice(w.workerCount)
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

// watch runs a watch until the test ends.
func (w *workers) watch(run func(context.Context) error) {
	var watching sync.WaitGroup
	w.t.Cleanup(watching.Wait)
	watching.Go(func() {
		if err := run(w.t.Context()); err != nil && w.t.Context().Err() == nil {
			w.t.Errorf("a watch failed: %v", err)
		}
	})
}

// route returns a way to make a call: in haste through n, or patiently through any node.
func (w *workers) route(rng *rand.Rand, n *node) (*client.Client, time.Duration) {
	if rng.IntN(2) == 0 {
		return n.client, hastyTimeout
	}
	return w.client, patience
}

// stop lets the steps in progress finish, so that their outcomes are known.
func (w *workers) stop() {
	w.stopped.Store(true)
	w.running.Wait()
}

// think keeps a worker from taking the cores from the nodes.
func (w *workers) think(rng *rand.Rand) { time.Sleep(upTo(rng, w.thinkTime)) }

func upTo(rng *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(longest) + 1))
}

// unless returns err, or nil if it is one of those that faults excuse.
func unless(err error, excused ...error) error {
	if slices.ContainsFunc(excused, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}
