package replica

import (
	"context"
	"errors"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

// ErrWouldWait answers a call that was told not to wait.
var ErrWouldWait = errors.New("the call would have to wait")

// The message that brought the timestamp moved this clock, so its sender broke the rules.
var errAheadOfClock = kvpb.Errorf(kvpb.Error_INTERNAL, "a request's timestamp is ahead of its leader's clock")

// Quick reports whether a read is too little work to be worth a goroutine.
func Quick(read *peerpb.Read) bool {
	small := read.Kind == peerpb.Read_GET || read.Kind <= peerpb.Read_HISTORY && read.MaxItems > 0 && read.MaxItems <= 1000 ||
		read.Kind == peerpb.Read_OBSERVE || read.Kind == peerpb.Read_UNCHANGED && kvpb.IsPoint(read.Start, read.End)
	return small && !read.Strict && read.ReserveMs == 0
}

func snapshotOf(read *peerpb.Read) txn.Snapshot {
	return txn.Snapshot{Timestamp: hlc.Timestamp(read.Timestamp), Limit: hlc.Timestamp(read.Limit), Current: read.Current}
}

// leaderRead is one read on its way through a leader.
type leaderRead struct {
	*peerpb.Read
	snapshot txn.Snapshot
	// observed is the leader's clock at some moment since the snapshot began.
	observed hlc.Timestamp
	// settling is set while the snapshot may still have to pass a commit that was
	// acknowledged at another leader's timestamp.
	settling bool
}

// Read serves one page as the range's leader.
func (r *Replica) Read(ctx context.Context, read *peerpb.Read, wait bool) (*peerpb.Page, error) {
	if !wait && !Quick(read) {
		return nil, ErrWouldWait
	}
	// These need no lease, but a replica that is cut off would leave its watch waiting.
	switch watching := read.Kind == peerpb.Read_CHANGES || read.Kind == peerpb.Read_AWAIT; {
	case watching && r.Leader() != r.store.Node:
		return nil, kvpb.Unavailable("node %d does not lead range %d", r.store.Node, r.rangeID)
	case read.Kind == peerpb.Read_CHANGES:
		return r.Changes(ctx, read, nil)
	case watching:
		return r.awaitChange(ctx, read)
	}
	if read.ReserveMs != 0 {
		if err := r.reserve(ctx, read); err != nil {
			return nil, err
		}
	}
	lr := leaderRead{Read: read, snapshot: snapshotOf(read)}
	for {
		reach, err := r.clear(ctx, &lr, wait)
		if err != nil {
			return nil, err
		}
		if resolved := hlc.Timestamp(r.state.Load().Resolved); lr.settling && resolved > reach {
			lr.snapshot.Timestamp, lr.settling = resolved, false
			continue
		}
		page, err := r.evaluate(read, lr.snapshot.View(lr.observed))
		for lr.snapshot.Retry(err, lr.observed) && lr.snapshot.Timestamp <= reach {
			page, err = r.evaluate(read, lr.snapshot.View(lr.observed))
		}
		if e := kvpb.AsError(err); e.GetOldest() > uint64(lr.snapshot.Timestamp) && read.Limit > read.Timestamp && !read.Shared {
			lr.snapshot.Timestamp, reach = hlc.Timestamp(e.Oldest), 0 // a read of the present is never too old
		}
		if lr.snapshot.Timestamp > reach {
			continue // there may be more to wait for
		}
		if err == nil {
			page.Observed, page.Retries = uint64(lr.observed), lr.snapshot.Retries
		}
		return page, err
	}
}

// clear waits until nothing more can be written to the read's keys at or below the
// timestamp that it returns.
func (r *Replica) clear(ctx context.Context, lr *leaderRead, wait bool) (hlc.Timestamp, error) {
	for {
		reach, blocking, err := r.admitRead(ctx, lr)
		if err != nil || lr.Kind == peerpb.Read_RELEASE {
			return reach, err
		}
		if blocking != nil {
			if !wait {
				return 0, ErrWouldWait
			}
			select {
			case <-blocking.done:
				err = blocking.err
			case <-ctx.Done():
				err = ctx.Err()
			}
			if err != nil {
				return 0, kvpb.Unavailable("waiting for an earlier write: %v", err)
			}
		}
		// After that, since a prepare that was in flight is a lock now.
		var lock *state.Lock
		if locks := r.locks.Load(); locks.Oldest() <= reach {
			lock, _ = locks.Writing(kvpb.Spans{lr.Span()}, reach)
		}
		if lock == nil {
			return reach, nil
		}
		if !wait {
			return 0, ErrWouldWait
		}
		if err := r.waitFor(ctx, lock.Gone()); err != nil {
			return 0, err
		}
	}
}

// admitRead returns how far the read may move, above which all later writes are
// stamped, and the last earlier write that it must wait for.
func (r *Replica) admitRead(ctx context.Context, lr *leaderRead) (hlc.Timestamp, *batch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, err := r.admit()
	if err != nil {
		return 0, nil, err
	}
	t, first := r.tenure, lr.observed == 0
	if lr.snapshot.Timestamp > now {
		return 0, nil, errAheadOfClock
	}
	if first {
		lr.observed = now
		for _, o := range lr.Observations {
			if o.Node == r.store.Node {
				lr.observed = min(now, hlc.Timestamp(o.Clock))
			}
		}
		// A scan's later pages could not retry. A strict read trusts no clock. And past
		// the limit, the read was either slow to arrive or stamped by a bad clock.
		if lr.snapshot.Uncertain() && !lr.Shared && (lr.Kind != peerpb.Read_GET || lr.Strict || now > lr.snapshot.Limit) {
			lr.snapshot.Settle(now)
			lr.settling = true
		}
		if lr.Kind == peerpb.Read_RELEASE {
			t.unreserve(lr.Age)
		}
	}
	lr.observed = max(lr.observed, t.start)
	reach := lr.snapshot.Reach(lr.observed)
	blocking := t.flight.blocking(lr.Read, reach)
	if lr.Strict && first {
		asked := r.store.Source.Boot()
		r.wantBeat()
		if err := r.await(ctx, func() bool { return r.tenure != t || t.lease.majority.sent > asked }); err != nil {
			return 0, nil, err
		}
		if r.tenure != t {
			return 0, nil, kvpb.Unavailable("no majority confirmed the lease of range %d", r.rangeID)
		}
	}
	return reach, blocking, nil
}

func (r *Replica) evaluate(read *peerpb.Read, view mvcc.View) (*peerpb.Page, error) {
	return r.checked(read, view.Timestamp, func(d *peerpb.Descriptor) (*peerpb.Page, error) { return r.store.engine.ReadPage(d, read, view) })
}

// checked returns what fetch reads from the engine as of a timestamp, if that is the
// range's whole data. The bounds are checked only now, since the read may have waited
// for a split.
func (r *Replica) checked(read *peerpb.Read, needs hlc.Timestamp, fetch func(*peerpb.Descriptor) (*peerpb.Page, error)) (page *peerpb.Page, err error) {
	tenancy, d := r.tenancy.Load(), r.Descriptor()
	held := state.PlaceOf(mvcc.Space(d.Space), read).In(d)
	if held {
		page, err = fetch(d)
	}
	if !held || tenancy%2 == 1 || r.tenancy.Load() != tenancy {
		return nil, kvpb.Unavailable("range %d on node %d no longer holds the key", r.rangeID, r.store.Node)
	}
	if err != nil {
		err = r.store.failedRead(err)
	}
	switch read.Kind {
	case peerpb.Read_DIFF, peerpb.Read_UNCHANGED, peerpb.Read_CHANGES:
		needs = min(needs, hlc.Timestamp(read.From))
	case peerpb.Read_OBSERVE, peerpb.Read_RELEASE:
		return page, err
	}
	// It rises before anything is removed, so it is checked last.
	threshold := hlc.Timestamp(r.state.Load().Threshold)
	if needs < threshold {
		return nil, state.Collected(needs, threshold)
	}
	if err == nil {
		page.Threshold = uint64(threshold)
	}
	return page, err
}
