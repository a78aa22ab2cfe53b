package replica

import (
	"context"
	"errors"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

// closeWait is how long a follower waits for a timestamp to close. A healthy one
// needs a round trip.
const closeWait = 4 * beatInterval

// ErrWouldWait answers a call that was told not to wait.
var ErrWouldWait = errors.New("the call would have to wait")

// Read serves one page as the range's leader.
func (r *Replica) Read(ctx context.Context, read *peerpb.Read, wait bool) (*peerpb.Page, error) {
	if !wait && !Quick(read) {
		return nil, ErrWouldWait
	}
	snapshot := snapshotOf(read)
	observed, blocking, err := r.admitRead(ctx, read, &snapshot)
	if err != nil {
		return nil, err
	}
	if blocking != nil {
		if !wait {
			return nil, ErrWouldWait
		}
		select {
		case <-blocking.done:
			err = blocking.err
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return nil, kvpb.Unavailable("waiting for an earlier write: %v", err)
		}
	}
	return r.evaluate(read, snapshot, observed)
}

// Quick reports whether a read is too little work to be worth a goroutine.
func Quick(read *peerpb.Read) bool {
	return !read.Strict && (read.Kind == peerpb.Read_GET || read.MaxItems > 0 && read.MaxItems <= 1000)
}

func snapshotOf(read *peerpb.Read) txn.Snapshot {
	return txn.Snapshot{Timestamp: hlc.Timestamp(read.Timestamp), Limit: hlc.Timestamp(read.Limit), Current: read.Current}
}

// admitRead returns the leader's clock, above which all later writes are stamped,
// and the last earlier write that the read must wait for.
func (r *Replica) admitRead(ctx context.Context, read *peerpb.Read, snapshot *txn.Snapshot) (hlc.Timestamp, *batch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	observed, err := r.admit()
	if err != nil {
		return 0, nil, err
	}
	if snapshot.Timestamp > observed {
		// The read's message moved this clock, so its sender broke the rules.
		return 0, nil, kvpb.Errorf(kvpb.Error_INTERNAL, "a read at %v is ahead of its leader's clock", snapshot.Timestamp)
	}
	// A scan's later pages could not retry. A strict read trusts no clock. And past
	// the limit, the read was either slow to arrive or stamped by a bad clock.
	if read.Kind != peerpb.Read_GET || read.Strict || observed > snapshot.Limit {
		snapshot.Settle(observed)
	}
	t := r.tenure
	blocking := t.flight.blocking(read, snapshot.Reach(observed))
	if read.Strict {
		asked := r.store.Source.Boot()
		r.store.requestBeat()
		if err := r.await(ctx, func() bool { return r.tenure != t || t.lease.majority.sent > asked }); err != nil {
			return 0, nil, err
		}
		if r.tenure != t {
			return 0, nil, kvpb.Unavailable("no majority confirmed the lease of range %d", r.rangeID)
		}
	}
	return observed, blocking, nil
}

func (r *Replica) evaluate(read *peerpb.Read, snapshot txn.Snapshot, observed hlc.Timestamp) (page *peerpb.Page, _ error) {
	err := snapshot.Read(observed, func(view mvcc.View) (err error) {
		page, err = r.store.engine.ReadPage(r.Descriptor(), read, view)
		return err
	})
	if r.destroyed.Load() { // checked last, since the data may have gone during the read
		return nil, kvpb.Unavailable("node %d no longer holds range %d", r.store.Node, r.rangeID)
	}
	if err != nil {
		return nil, err
	}
	for _, retry := range snapshot.Retries {
		page.Retries = append(page.Retries, &kvpb.Retry{Key: retry.Key, Version: uint64(retry.Version), MovedTo: uint64(retry.MovedTo)})
	}
	return page, nil
}

// Closed returns the timestamp at or below which this replica's data is final.
func (r *Replica) Closed() hlc.Timestamp {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed.timestamp
}

// AwaitClosed asks the leader to close ts, which this node's clock must have
// passed, and waits a little for that. It returns the closed timestamp.
func (r *Replica) AwaitClosed(ctx context.Context, ts hlc.Timestamp) hlc.Timestamp {
	ctx, cancel := context.WithTimeout(ctx, closeWait)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch leader := r.Leader(); {
	case r.closed.timestamp >= ts || leader == 0:
		return r.closed.timestamp
	case leader == r.store.Node:
		r.store.requestBeat()
	default:
		r.store.Transport.Send(leader, &peerpb.RaftMessage{WantBeat: true})
	}
	_ = r.await(ctx, func() bool { return r.closed.timestamp >= ts }) // the result tells
	return r.closed.timestamp
}

// ReadClosed serves one page at a timestamp that is closed here, with no lease
// and no message.
func (r *Replica) ReadClosed(read *peerpb.Read) (*peerpb.Page, error) {
	snapshot := snapshotOf(read)
	if closed := r.Closed(); max(snapshot.Timestamp, snapshot.Limit) > closed {
		return nil, kvpb.Unavailable("node %d has range %d only up to %v", r.store.Node, r.rangeID, closed)
	}
	return r.evaluate(read, snapshot, 0)
}
