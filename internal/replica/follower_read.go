package replica

import (
	"context"
	"iter"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// closeWait is how long a follower waits for a timestamp to close. A healthy one
// needs a round trip.
const closeWait = 4 * beatInterval

// Closed returns the timestamp at or below which this replica's versions of some
// keys are final: it is closed, and below every prepared write to them.
func (r *Replica) Closed(keys kvpb.Spans) hlc.Timestamp {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.final(keys)
}

func (r *Replica) final(keys kvpb.Spans) hlc.Timestamp {
	_, prepared := r.locks.Load().Writing(keys, r.closed.timestamp)
	return min(r.closed.timestamp, prepared-1)
}

// Holders yields this node's replicas that hold some of the keys.
func (s *Store) Holders(space mvcc.Space, keys kvpb.Spans) iter.Seq[*Replica] {
	return func(yield func(*Replica) bool) {
		var last *Replica
		for _, span := range keys {
			for _, r := range s.Touching(space, span) {
				if r != last && !yield(r) {
					return
				}
				last = r
			}
		}
	}
}

// AwaitClosed asks the leaders of this node's replicas of some keys to close ts,
// which this node's clock must have passed, and waits a little for that.
func (s *Store) AwaitClosed(ctx context.Context, space mvcc.Space, keys kvpb.Spans, ts hlc.Timestamp) {
	ctx, cancel := context.WithTimeout(ctx, closeWait)
	defer cancel()
	var behind []*Replica
	for r := range s.Holders(space, keys) {
		switch leader := r.Leader(); {
		case leader == 0 || r.Closed(keys) >= ts:
			continue
		case leader == s.Node:
			r.wantBeat()
		default:
			s.Transport.Send(leader, &peerpb.RaftMessage{RangeId: r.rangeID, WantBeat: true})
		}
		behind = append(behind, r)
	}
	for _, r := range behind {
		r.mu.Lock()
		_ = r.await(ctx, func() bool { return r.final(keys) >= ts }) // the caller looks again
		r.mu.Unlock()
	}
}

// ReadClosed serves one page at a timestamp that is final here, with no lease and
// no message.
func (r *Replica) ReadClosed(read *peerpb.Read) (*peerpb.Page, error) {
	snapshot := snapshotOf(read)
	if closed := r.Closed(kvpb.Spans{read.Span()}); max(snapshot.Timestamp, snapshot.Limit) > closed {
		return nil, kvpb.Unavailable("node %d has range %d only up to %v", r.store.Node, r.rangeID, closed)
	}
	return r.evaluate(read, snapshot.View(0))
}
