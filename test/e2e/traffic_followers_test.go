package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/load"
)

const keysPerScan = 8

// followerRead is a read that a follower may answer.
type followerRead struct {
	check.Read
	keys     []string // one for a get, or consecutive ones for a scan
	follower bool
}

var followerReadKinds = []string{"follower's get at a timestamp", "follower's scan at a timestamp", "follower's get within a bound", "follower's scan within a bound"}

func (r followerRead) kind() string {
	kind := "follower's get"
	if len(r.keys) > 1 {
		kind = "follower's scan"
	}
	if r.Bound == 0 {
		return kind + " at a timestamp"
	}
	return kind + " within a bound"
}

// perform reads the keys, and fills in the answer.
func (r *followerRead) perform(ctx context.Context, c *client.Client, options ...client.ReadOption) (err error) {
	var info client.ReadInfo
	defer func() {
		r.Node, r.Timestamp, r.Staleness, r.follower = info.Node, info.Timestamp, info.Staleness, info.Follower
	}()
	options = append(options, freshSession(), client.Info(&info))
	r.Start, r.Found = now(), map[string]check.Version{}
	if len(r.keys) == 1 {
		r.Found[r.keys[0]], err = load.VersionOf(c.Get(ctx, r.keys[0], options...))
		return err
	}
	for _, key := range r.keys {
		r.Found[key] = check.Version{}
	}
	for item, err := range c.Scan(ctx, client.Span{Start: r.keys[0], End: r.keys[len(r.keys)-1] + "\x00"}, options...) {
		if r.Found[item.Key], err = load.VersionOf(item, err); err != nil {
			return err
		}
	}
	return nil
}

// followerTraffic reads the sessions' keys without a token, and records what
// followers answer.
type followerTraffic struct {
	*workers

	mu     sync.Mutex // guards record
	record []followerRead
}

func (c *cluster) startFollowerReads(writers *sessionTraffic) *followerTraffic {
	tr := &followerTraffic{workers: c.newWorkers()}
	for _, n := range c.nodes {
		// One each, so that a wait for a timestamp does not hold up the bounded reads.
		for _, bound := range []time.Duration{0, time.Second / 2, time.Hour} {
			tr.repeat(func(rng *rand.Rand) error {
				tr.think(rng)
				read := followerRead{Bound: bound}
				first := rng.IntN(len(writers.sessions) - keysPerScan)
				for _, s := range writers.sessions[first : first+pick(rng, []int{1, keysPerScan})] {
					read.keys = append(read.keys, s.key)
				}
				if bound != 0 {
					return tr.perform(n, read, client.MaxStaleness(bound))
				}
				// Around the newest write, where a follower is most likely to be wrong.
				if last := hlc.Timestamp(writers.lastWrite.Load()); last != 0 {
					return tr.perform(n, read, client.At(last.Add(time.Duration(rng.IntN(100)-80)*time.Millisecond)))
				}
				return nil
			})
		}
	}
	return tr
}

func (tr *followerTraffic) perform(n *node, read followerRead, when client.ReadOption) error {
	ctx, cancel := context.WithTimeout(tr.t.Context(), hastyTimeout)
	defer cancel()
	switch err := read.perform(ctx, n.client, when, client.LocalOnly()); {
	// A timestamp from a fast clock can be too far ahead for a slow node that is cut off.
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, client.ErrTimestampRefused) && read.Bound == 0:
	case err != nil:
		return fmt.Errorf("%v: %w", read, err)
	case read.follower:
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.record = append(tr.record, read)
		tr.successes.add(read.kind())
	}
	return nil
}

// finish stops the traffic, and adds its record to h.
func (tr *followerTraffic) finish(h *check.History) {
	tr.stop()
	for _, read := range tr.record {
		h.Reads = append(h.Reads, read.Read)
	}
}
