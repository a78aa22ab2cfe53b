package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
)

const (
	trafficPrefix = "key/"
	// Traffic fights over a few keys at a time, and slowly moves on to new ones.
	// That bounds the unknown outcomes on a key, each of which can double the work
	// of checking it.
	liveKeys, operationsPerKey = 3, 300
	// hastyTimeout is shorter than a failover, so some outcomes stay unknown, and new
	// calls keep reaching a node that is paused or cut off.
	hastyTimeout = 500 * time.Millisecond
)

// workload chooses the verb and the key of the operation with the given ID.
type workload func(rng *rand.Rand, id int64) (check.Verb, string)

func liveKey(rng *rand.Rand, id int64, kind string) string {
	return fmt.Sprintf("%s%s/%d", trafficPrefix, kind, id/operationsPerKey+rng.Int64N(liveKeys))
}

// everyVerb keeps counters apart from registers, so that no key holds the same value twice.
func everyVerb(rng *rand.Rand, id int64) (check.Verb, string) {
	if rng.IntN(4) == 0 {
		return pick(rng, []check.Verb{check.Get, check.Increment, check.Increment}), liveKey(rng, id, "counter")
	}
	return pick(rng, []check.Verb{check.Get, check.Get, check.Put, check.PutIfAbsent, check.PutIfVersion, check.PutIfVersion, check.Delete}), liveKey(rng, id, "register")
}

func onlyGets(rng *rand.Rand, id int64) (check.Verb, string) {
	return check.Get, liveKey(rng, id, pick(rng, []string{"counter", "register"}))
}

// traffic makes single-key operations, and records them all.
type traffic struct {
	*workers
	lastID atomic.Int64

	mu     sync.Mutex // guards the rest
	record []check.Operation
	seen   map[string]check.Version // of each key, the last that any worker learnt of
}

func newTraffic(t *testing.T) *traffic {
	return &traffic{workers: newWorkers(t), seen: map[string]check.Version{}}
}

// startTraffic runs load through each node alone, and through a client that fails
// over, and so resends writes whose first attempt may have landed.
func (c *cluster) startTraffic(load workload) *traffic {
	tr := newTraffic(c.t)
	for _, n := range c.nodes {
		tr.add(2, n.client, hastyTimeout, load)
		// The others are soon stuck in writes on a deposed leader, just when its reads matter.
		tr.add(1, n.client, hastyTimeout, onlyGets)
	}
	tr.add(4, c.client, patience, load)
	return tr
}

// add starts count workers.
func (tr *traffic) add(count int, c *client.Client, timeout time.Duration, load workload) {
	for range count {
		tr.repeat(func(rng *rand.Rand) error {
			think(rng)
			op := check.Operation{ID: tr.lastID.Add(1)}
			op.Verb, op.Key = load(rng, op.ID)
			return tr.perform(c, timeout, op)
		})
	}
}

func (tr *traffic) perform(c *client.Client, timeout time.Duration, op check.Operation) error {
	if op.Verb == check.PutIfVersion {
		tr.mu.Lock()
		op.Expected = tr.seen[op.Key]
		tr.mu.Unlock()
		if op.Expected.Value == check.Absent {
			op.Verb = check.PutIfAbsent
		}
	}
	ctx, cancel := context.WithTimeout(tr.t.Context(), timeout)
	defer cancel()
	op.Start = now()
	err := perform(ctx, c, &op)
	op.End = now()
	if err != nil {
		return fmt.Errorf("an error that no fault excuses: %v", op)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.record = append(tr.record, op)
	if op.Outcome == check.Done && op.Verb != check.Delete {
		tr.seen[op.Key] = op.Result
	}
	return nil
}

// awaitProgress waits for a few hundred more operations.
func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	goal := tr.lastID.Load() + operationsPerKey
	eventually(tr.t, "more traffic", func(context.Context) error {
		if left := goal - tr.lastID.Load(); left > 0 {
			return fmt.Errorf("%d operations are left", left)
		}
		return nil
	})
}

// finish stops the traffic, and returns its record.
func (tr *traffic) finish() []check.Operation {
	tr.stop()
	return tr.record
}
