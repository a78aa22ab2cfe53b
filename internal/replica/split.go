package replica

import (
	"bytes"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// youngTime is how long a new range's replicas wait for each other, rather than
// send a snapshot to a node that is about to apply the split.
const youngTime = 2 * time.Second

// bear starts this node's replica of a range that has just been split off.
//
// It takes part in Raft only once the split is durable here. Otherwise a crash
// could leave a log, with votes and acknowledged entries, that has no range.
func (r *Replica) bear(st *peerpb.RangeState) error {
	s := r.store
	id := s.ownID(st.Range)
	r.awaitDurable()
	// An old snapshot of the parent can replay a split whose other half has come and gone.
	if id == 0 || s.lived(st.Range.Id, id) {
		r.tenancy.Add(1)
		defer r.tenancy.Add(1)
		defer s.Hub.TellAll(st.Range.Span(), s.Clock.Last())
		err := s.erase(st.Range) // while the parent's bounds still keep snapshots out
		r.mu.Lock()
		defer r.mu.Unlock()
		r.publish(r.machine.State())
		return err
	}
	child, err := newReplica(s, st, 1)
	if err != nil {
		return fmt.Errorf("opening range %d: %w", st.Range.Id, err)
	}
	child.durable.Store(0)
	s.list(child, true)
	r.tenancy.Add(2)
	leader := r.Leader()
	heir := leader == s.Node
	s.flushes.Offer(func() {
		child.mu.Lock()
		child.durable.CompareAndSwap(0, st.Range.Generation)
		child.youngUntil, child.heir = s.Source.Boot()+youngTime, heir
		if child.deferElection(leaseDuration); heir {
			child.electAt = 0
		}
		child.mu.Unlock()
		child.resume()
		child.wantBeat()
		if !heir { // or a node that is behind on a series of splits would never catch up
			s.Transport.Send(leader, &peerpb.RaftMessage{RangeId: child.rangeID, WantBeat: true})
		}
	}, 0)
	return nil
}

// Middle returns the key that halves the range best, or nil if it has one key alone.
func (r *Replica) Middle() (middle []byte, err error) {
	st := r.state.Load()
	half, best := st.Bytes/2, uint64(0)
	_, err = r.store.engine.Weigh(st.Range, func(key []byte, before uint64) bool {
		if before > 0 && (before <= half || middle == nil || before-half < half-best) {
			middle, best = append(middle[:0], key...), before
		}
		return before < half
	})
	return middle, err
}

// weighSplit tells a split how large its new range is. Counting at apply would
// hold up every range. Writes that land meanwhile count towards the new range.
func (r *Replica) weighSplit(cmd *peerpb.Command) error {
	if !r.Leased() {
		return kvpb.Unavailable("node %d does not lead range %d", r.store.Node, r.rangeID)
	}
	left, err := r.store.engine.Weigh(r.Descriptor(), func(key []byte, _ uint64) bool { return bytes.Compare(key, cmd.Key) < 0 })
	total := r.state.Load().Bytes
	cmd.NewBytes = total - min(left, total)
	return err
}
