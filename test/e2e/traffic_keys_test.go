package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/load"
)

const (
	trafficPrefix = "key/"
	// Traffic fights over a few keys at a time, and slowly moves on to new ones.
	// That bounds the work of checking a key.
	liveKeys, operationsPerKey = 3, 300
	hastyTimeout               = load.HastyTimeout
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

	// stored is every version up to the timestamp audited. Only audit touches them.
	stored  []check.Stored
	audited hlc.Timestamp

	mu     sync.Mutex // guards the rest
	record []check.Operation
	seen   map[string]check.Version // of each key, the last that any worker learnt of
}

func (c *cluster) newTraffic() *traffic {
	return &traffic{workers: c.newWorkers(), seen: map[string]check.Version{}}
}

// startTraffic runs load through each node alone, and through a client that fails
// over, and so resends writes whose first attempt may have landed.
func (c *cluster) startTraffic(choose workload) *traffic {
	tr := c.newTraffic()
	for _, n := range c.nodes {
		tr.add(2, n.client, hastyTimeout, choose)
		// The others are soon stuck in writes on a deposed leader, just when its reads matter.
		tr.add(1, n.client, hastyTimeout, onlyGets)
	}
	tr.add(4, c.client, patience, choose)
	return tr
}

// add starts count workers.
func (tr *traffic) add(count int, c *client.Client, timeout time.Duration, choose workload) {
	for range count {
		tr.repeat(func(rng *rand.Rand) error {
			tr.think(rng)
			op := check.Operation{ID: tr.lastID.Add(1)}
			op.Verb, op.Key = choose(rng, op.ID)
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
	failure := load.Perform(ctx, c, &op)
	if op.End = now(); op.Outcome == "" {
		return fmt.Errorf("an error that no fault excuses: %v", op)
	}
	tr.successes.add(load.KindOf(op, failure))
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.record = append(tr.record, op)
	if op.Outcome == check.Done && op.Verb != check.Delete {
		tr.seen[op.Key] = op.Result
	}
	return nil
}

func (tr *traffic) fencedIncrement(kv *client.Client, timeout time.Duration, fence check.Fence) error {
	op := check.Operation{Verb: check.Increment, ID: tr.lastID.Add(1), Fence: fence}
	op.Key = fmt.Sprintf("%sfenced/%d/%s", trafficPrefix, op.ID/(liveKeys*operationsPerKey), fence.Lock)
	return tr.perform(kv, timeout, op)
}

// audit notes the versions that were stored since the last audit. It must come round
// before they are collected.
func (tr *traffic) audit(ctx context.Context) error {
	var info client.ReadInfo
	from := max(tr.audited, 1)
	history, err := collect(tr.client.History(ctx, client.Prefix(trafficPrefix), client.From(from), client.Info(&info), client.PageTimeout(patience)))
	if err != nil {
		return err
	}
	if info.Collected != 0 {
		return fmt.Errorf("history was collected up to %v, and had been audited only up to %v", info.Collected, from)
	}
	for _, v := range slices.Backward(history) {
		entry, err := load.EntryOf(v)
		if err != nil {
			return err
		}
		tr.stored = append(tr.stored, check.Stored{Key: v.Key, Version: entry.Version})
	}
	tr.audited = max(tr.audited, info.Timestamp)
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

// finish stops the traffic, and adds its record to h. It ends that with a read of every key,
// which shows a version that was lost after its audit.
func (tr *traffic) finish(h *check.History) {
	tr.t.Helper()
	tr.stop()
	start := now()
	must(tr.t, tr.audit(tr.t.Context()))
	final := map[string]check.Version{}
	for _, v := range tr.stored {
		final[v.Key] = check.Version{}
	}
	for item, err := range tr.client.Scan(tr.t.Context(), client.Prefix(trafficPrefix), client.At(tr.audited), client.PageTimeout(patience)) {
		final[item.Key], err = load.VersionOf(item, err)
		must(tr.t, err)
	}
	h.Operations, h.Stored = tr.record, tr.stored
	for key, found := range final {
		h.Operations = append(h.Operations, check.Operation{Verb: check.Get, Key: key, Start: start, End: now(), Outcome: check.Done, Result: found})
	}
}
