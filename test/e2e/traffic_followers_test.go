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
)

const keysPerScan = 8

// followerRead is a read that a follower answered.
type followerRead struct {
	keys  []string      // one for a get, or consecutive ones for a scan
	bound time.Duration // 0 for a read at a given timestamp
	began time.Time
	info  client.ReadInfo
	found map[string]version
}

func (r followerRead) kind() string {
	kind := "get"
	if len(r.keys) > 1 {
		kind = "scan"
	}
	if r.bound == 0 {
		return kind + " at a timestamp"
	}
	return "bounded " + kind
}

func (r followerRead) String() string {
	return fmt.Sprintf("the %s from %s, begun at %s (bound %v; served by %s at %v, %v stale)",
		r.kind(), r.keys[0], r.began.Format(time.StampMilli), r.bound, r.info.Node, r.info.Timestamp, r.info.Staleness)
}

// perform reads the keys, and fills in info and found.
func (r *followerRead) perform(ctx context.Context, c *client.Client, options ...client.ReadOption) (err error) {
	options = append(options, freshSession(), client.Info(&r.info))
	r.found = map[string]version{}
	if len(r.keys) == 1 {
		r.found[r.keys[0]], err = versionOf(c.Get(ctx, r.keys[0], options...))
		return err
	}
	for item, err := range c.Scan(ctx, client.Span{Start: r.keys[0], End: r.keys[len(r.keys)-1] + "\x00"}, options...) {
		if r.found[item.Key], err = versionOf(item, err); err != nil {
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
	tr := &followerTraffic{workers: newWorkers(c.t)}
	for _, n := range c.nodes {
		// One each, so that a wait for a timestamp does not hold up the bounded reads.
		for _, bound := range []time.Duration{0, time.Second / 2, time.Hour} {
			tr.repeat(func(rng *rand.Rand) error {
				think(rng)
				read := followerRead{bound: bound}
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
	read.began = time.Now()
	switch err := read.perform(ctx, n.client, when, client.LocalOnly()); {
	// A timestamp from a fast clock can be too far ahead for a slow node that is cut off.
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, client.ErrTimestampRefused) && read.bound == 0:
	case err != nil:
		return fmt.Errorf("%v: %w", read, err)
	case read.info.Follower:
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.record = append(tr.record, read)
	}
	return nil
}

// finish stops the traffic, and returns its record.
func (tr *followerTraffic) finish() []followerRead {
	tr.stop()
	return tr.record
}
