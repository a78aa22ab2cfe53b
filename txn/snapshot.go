package txn

import (
	"errors"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Snapshot is the moment that a read sees.
type Snapshot struct {
	// Timestamp only rises.
	Timestamp hlc.Timestamp
	// Limit is the top of the uncertainty interval. At or below Timestamp, there is none.
	Limit hlc.Timestamp
	// Current is false for a read at a chosen time, which also sees backfills
	// that were made after that time.
	Current bool
	// Retries lists the versions that made Timestamp move.
	Retries []*kvpb.Retry
}

// Begin returns the snapshot of a current read that begins at now.
func Begin(now hlc.Timestamp, maxOffset time.Duration) Snapshot {
	return Snapshot{Timestamp: now, Limit: now.Add(maxOffset), Current: true}
}

// Uncertain reports whether a version above the timestamp can matter.
func (s *Snapshot) Uncertain() bool { return s.Limit > s.Timestamp }

// Reach returns how far a read must look, given the leader's clock. The leader's
// lease must cover it, and every write on the read's keys that is stamped or
// prepared at or below it must be applied first.
func (s *Snapshot) Reach(observed hlc.Timestamp) hlc.Timestamp {
	if s.Uncertain() {
		return max(s.Timestamp, observed)
	}
	return s.Timestamp
}

// Settle moves the snapshot to the leader's clock, which leaves nothing there
// uncertain. A read that hands out results as it goes settles before the first,
// since it could not take them back for a retry.
func (s *Snapshot) Settle(observed hlc.Timestamp) {
	s.Timestamp, s.Limit = s.Reach(observed), 0
}

// View returns what the snapshot sees on a leader whose clock was observed after
// the snapshot began.
func (s *Snapshot) View(observed hlc.Timestamp) mvcc.View {
	return mvcc.View{Timestamp: s.Timestamp, Limit: s.Limit, Observed: observed, Current: s.Current}
}

// Retry reports whether a read's error is [mvcc.ReadWithinUncertaintyInterval], and
// if so moves the snapshot for the next try. The version is above the old timestamp
// and within the limit, so the retries end.
func (s *Snapshot) Retry(err error, observed hlc.Timestamp) bool {
	if err == nil {
		return false
	}
	uncertain, ok := errors.AsType[*mvcc.ReadWithinUncertaintyInterval](err)
	if ok {
		s.Timestamp = max(uncertain.Version, observed)
		s.Retries = append(s.Retries, &kvpb.Retry{Key: uncertain.Key, Version: uint64(uncertain.Version), MovedTo: uint64(s.Timestamp)})
	}
	return ok
}
