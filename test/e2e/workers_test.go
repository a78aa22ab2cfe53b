package e2e

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/load"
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

// repeatAll starts a worker for each step.
func (w *workers) repeatAll(steps []load.Step) {
	for _, step := range steps {
		w.repeat(func(rng *rand.Rand) error { return step(w.t.Context(), rng) })
	}
}

// stop lets the steps in progress finish, so that their outcomes are known.
func (w *workers) stop() {
	w.stopped.Store(true)
	w.running.Wait()
}

func (w *workers) think(rng *rand.Rand) { w.site().Think(rng) }

// site needs clocks that are not behind the test's, if it is for a timeline.
func (c *cluster) site() load.Site {
	return load.Site{
		Client: c.client, Door: func(rng *rand.Rand) *client.Client { return pick(rng, c.nodes).client },
		Now: now, Wall: time.Now, ThinkTime: c.thinkTime, Count: c.successes.add,
	}
}
