package lists

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
)

const (
	// Prefix is that of all the keys.
	Prefix = "list/"
	// Traffic fights over Lanes keys at a time, and moves on so that lists stay short.
	Lanes         = 8
	appendsPerKey = 20
)

// Key returns the first key of a lane, which is where to split.
func Key(lane int) string { return fmt.Sprint(Prefix, lane) }

// Traffic makes transactions and watches, and records them. It is safe for concurrent use.
type Traffic struct {
	began             time.Time
	appends, sessions atomic.Int64

	mu      sync.Mutex // guards the rest
	history History
	reached []hlc.Timestamp // by each watch
}

// NewTraffic returns traffic with an empty history.
func NewTraffic() *Traffic { return &Traffic{began: time.Now()} }

// Transact runs one random transaction in a session of its own, and reports whether it
// committed. It returns only the errors that no fault excuses.
func (tr *Traffic) Transact(ctx context.Context, c *client.Client, rng *rand.Rand) (committed bool, err error) {
	t, err := tr.NewSession().Transact(ctx, c, rng)
	return t.Outcome == Committed, err
}

// LiveKeys returns n of the keys that are being fought over.
func (tr *Traffic) LiveKeys(rng *rand.Rand, n int) (keys []string) {
	generation := tr.appends.Load() / (Lanes * appendsPerKey)
	for _, lane := range rng.Perm(Lanes)[:n] {
		keys = append(keys, fmt.Sprint(Key(lane), "/", generation))
	}
	return keys
}

// adjacentKeys returns n live keys that have no other between them.
func (tr *Traffic) adjacentKeys(rng *rand.Rand, n int) []string {
	return slices.Sorted(slices.Values(tr.LiveKeys(rng, Lanes)))[rng.IntN(Lanes-n+1):][:n]
}

// Earlier returns a random one of the last n attempts, or the zero Txn.
func (tr *Traffic) Earlier(rng *rand.Rand, n int) Txn {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if txns := tr.history.Txns; len(txns) > 0 {
		return txns[len(txns)-1-rng.IntN(min(n, len(txns)))]
	}
	return Txn{}
}

func decode(value []byte, err error) (list []int, _ error) {
	if errors.Is(err, client.ErrNotFound) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(value, &list)
	}
	return list, err
}

// Watch adds a watch, and returns the function that records it, from the first
// transaction on and until ctx ends.
func (tr *Traffic) Watch(c *client.Client) func(context.Context) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	w := len(tr.reached)
	tr.reached, tr.history.Watches = append(tr.reached, 0), append(tr.history.Watches, nil)
	return func(ctx context.Context) error {
		for e, err := range c.Watch(ctx, client.Prefix(Prefix), client.From(1), client.Progress(250*time.Millisecond)) {
			event := Event{Key: e.Key, Timestamp: e.Timestamp, Last: e.Last}
			if e.Key != "" {
				event.List, err = decode(e.Value, err)
			}
			if ctx.Err() != nil {
				break
			} else if err != nil {
				return err
			}
			tr.mu.Lock()
			if tr.history.Watches[w] = append(tr.history.Watches[w], event); e.Last {
				tr.reached[w] = e.Timestamp
			}
			tr.mu.Unlock()
		}
		return nil
	}
}

// Finish returns the history, once no transaction is under way. It reads the final lists,
// and waits for the watches to get as far. A commit of unknown outcome may land even now,
// so what the watches saw after that is left out.
func (tr *Traffic) Finish(ctx context.Context, c *client.Client) (*History, error) {
	var read client.ReadInfo
	final := map[string][]int{}
	for item, err := range c.Scan(ctx, client.Prefix(Prefix), client.Info(&read), client.Strict()) {
		if final[item.Key], err = decode(item.Value, err); err != nil {
			return nil, err
		}
	}
	for {
		tr.mu.Lock()
		h := History{Txns: tr.history.Txns, Final: final}
		behind := slices.ContainsFunc(tr.reached, func(ts hlc.Timestamp) bool { return ts < read.Timestamp })
		for _, events := range tr.history.Watches {
			h.Watches = append(h.Watches, slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.Timestamp > read.Timestamp }))
		}
		if tr.mu.Unlock(); !behind {
			return &h, nil
		}
		if err := rpc.Sleep(ctx, 50*time.Millisecond); err != nil {
			return &h, fmt.Errorf("a watch has not caught up: %w", err)
		}
	}
}

// SoFar returns the history without the final lists: enough to read, but not to check.
func (tr *Traffic) SoFar() *History {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return &History{Txns: tr.history.Txns, Watches: slices.Clone(tr.history.Watches)}
}
