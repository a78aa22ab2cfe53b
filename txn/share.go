package txn

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// A coordinator is left alone for leastGrace, and longer if it has much to send.
	// After that its locks are recovered, which aborts it unless all are prepared.
	leastGrace       = time.Second
	gracePerMegabyte = 250 * time.Millisecond
	gracePerShare    = 5 * time.Millisecond
	// attemptTime, after the grace, is how long ranges must remember an attempt.
	attemptTime = 10 * time.Second
)

// share is one range's part of an attempt.
type share struct {
	prepare *peerpb.Command
	items   []uint32 // the position of each of its versions in the whole, from 1
}

// cut makes a new attempt at a command, with the home share first.
func (c *Coordinator) cut(ctx context.Context, cmd *peerpb.Command, now hlc.Timestamp) ([]*share, error) {
	footprint := cmd.Footprint()
	keys := kvpb.Union(footprint.Reads, footprint.Writes, kvpb.Spans{kvpb.Point(cmd.Key)})
	var shares []*share
	for len(keys) > 0 {
		bounds, err := c.Ranges.Bounds(ctx, keys[0].Start)
		if err != nil {
			return nil, err
		}
		span := keys.Within(bounds).Hull()
		p := &peerpb.Command{
			Kind: cmd.Kind, Key: span.Start, End: span.End, Attempt: &peerpb.Attempt{Share: &peerpb.Share{Span: span}},
			Value: cmd.Value, IfAbsent: cmd.IfAbsent, IfVersion: cmd.IfVersion, At: cmd.At, TtlMs: cmd.TtlMs, Backfill: cmd.Backfill, RetentionMs: cmd.RetentionMs,
			Snapshot: cmd.Snapshot, Reads: kvpb.Spans(cmd.Reads).Within(span), Age: cmd.Age,
		}
		// The share of an empty span holds a key that is not to be deleted.
		if p.Stepwise = cmd.Stepwise; p.Stepwise || len(footprint.Writes) == 0 {
			p.End = cmd.End
		}
		if shares = append(shares, &share{prepare: p}); len(bounds.End) == 0 || p.Stepwise {
			break
		}
		if keys = keys.From(bounds.End); len(keys) > 0 {
			keys[0] = keys[0].Within(&kvpb.Span{Start: bounds.End})
		}
	}
	holder := func(key []byte) int {
		i, found := slices.BinarySearchFunc(shares, key, func(s *share, key []byte) int { return bytes.Compare(s.prepare.Key, key) })
		if !found {
			i--
		}
		return i
	}
	for i, v := range cmd.Versions {
		s := shares[holder(v.Key)]
		s.prepare.Versions, s.items = append(s.prepare.Versions, v), append(s.items, uint32(i+1))
	}
	for _, condition := range cmd.Conditions {
		p := shares[holder(condition.Key)].prepare
		p.Conditions = append(p.Conditions, condition)
	}

	i := holder(cmd.Key)
	shares[0], shares[i] = shares[i], shares[0]
	home := shares[0].prepare
	inheritRequest(home, cmd).Delta = cmd.Delta
	if cmd.Fence != nil {
		key := LockKey(cmd.Fence.Lock)
		fence := &peerpb.Command{
			Kind: peerpb.Command_COMMIT, System: true, Key: key, Fence: cmd.Fence, Age: cmd.Age,
			Attempt: &peerpb.Attempt{Share: &peerpb.Share{Span: kvpb.Point(key), System: true}},
		}
		if shares = append(shares, &share{prepare: fence}); !cmd.Backfill {
			fence.At = cmd.At // both are stamped with it, so the commit is too
		}
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id) // never fails
	grace := leastGrace + time.Duration(cmd.SizeVT()>>20)*gracePerMegabyte + time.Duration(len(shares))*gracePerShare
	for i, s := range shares {
		a := s.prepare.Attempt
		a.Id, a.Deadline, a.GraceMs, a.Home = id, uint64(max(now, hlc.Timestamp(cmd.At)).Add(grace+attemptTime)), uint32(grace.Milliseconds()), home.Attempt.Share
		if i > 0 {
			home.Attempt.Others = append(home.Attempt.Others, a.Share)
		}
	}
	return shares, nil
}

// LockKey returns the key, in the system range, of a user's lock.
func LockKey(name string) []byte { return []byte("lock/" + name) }

// inheritRequest has a command answer to the request record of another.
func inheritRequest(to, from *peerpb.Command) *peerpb.Command {
	to.Record, to.Lane, to.Sequence, to.Deadline, to.Fingerprint = from.Record, from.Lane, from.Sequence, from.Deadline, from.Fingerprint
	return to
}
