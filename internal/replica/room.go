package replica

import (
	"cmp"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// What a range does when its nodes' disks fill up.
//
//  1. A leader admits data only while it and a majority have room. A full one hands its
//     lease to a follower that has, and one that is spent to any that is not.
//  2. A follower that is full stays in step until it is exhausted, so that it can take
//     part in the deletes that follow. Then it declines data, and falls behind.
//  3. It still takes what cannot commit without it, since all later entries would be
//     stuck behind that. By 1, that is only what was in flight.
//  4. It catches up once it has room, or by a snapshot that is smaller than its copy.
//  5. Deletes and collection take room before they give any. A node that is spent holds
//     them back until a flush or a compaction has made some.

// declinePause is how long a follower that has declined data leaves its leader's
// messages unanswered. Each answer makes the leader read and send that data again.
const declinePause = time.Second

// refusal is a follower's latest for lack of room.
type refusal struct {
	until time.Duration // on the boot clock
	index uint64        // of the last entry that it has declined
}

// The system range is small, and holds the locks and the settings. It is never refused.
func (r *Replica) holdsUsersKeys() bool { return mvcc.Space(r.Descriptor().Space) == state.UserSpace }

// tooMuch reports whether a command is one that a full node would rather not store.
// A split's new range serves nothing until it is flushed.
func (s *Store) tooMuch(cmd *peerpb.Command) bool {
	return cmd.AddsData() || s.Space.Spent() && (cmd.Kind <= peerpb.Command_COMMIT || cmd.Kind == peerpb.Command_COLLECT || cmd.Kind == peerpb.Command_SPLIT)
}

// lacksRoom returns why the leader must not admit a command, if that is so.
func (r *Replica) lacksRoom(cmd *peerpb.Command) error {
	t, d, space := r.tenure, r.Descriptor(), r.store.Space
	if !r.holdsUsersKeys() || !r.store.tooMuch(cmd) || r.underWay(cmd) {
		return nil
	}
	if !cmd.AddsData() {
		return kvpb.Unavailable("the disk of node %d has no room left even for deletions", r.store.Node)
	}
	var full, silent []uint64
	for _, id := range d.Voters {
		switch g := t.lease.grants[id]; {
		case g.full, id == r.id && space.Full():
			full = append(full, NodeOf(id))
		case r.store.Source.Boot()-g.sent > leaseDuration:
			silent = append(silent, NodeOf(id))
		}
	}
	switch spare := (len(d.Voters) - 1) / 2; {
	case len(full) > spare:
		return kvpb.Errorf(kvpb.Error_NO_SPACE, "the disk is full on nodes %v of range %d, so this attempt wrote nothing: add space, or delete keys and collect their history", full, r.rangeID)
	case len(full)+len(silent) > spare:
		return kvpb.Unavailable("in range %d the disk is full on nodes %v, and nodes %v do not answer", r.rangeID, full, silent)
	case space.Full():
		return kvpb.Unavailable("the disk is full on node %d, which is handing over range %d", r.store.Node, r.rangeID)
	}
	return nil
}

// underWay reports whether a copy of a request is held, in flight or prepared. Neither
// such a request nor one that is answered may be told that it wrote nothing.
func (r *Replica) underWay(cmd *peerpb.Command) bool {
	t := r.tenure
	return slices.ContainsFunc(t.held, func(w *write) bool { return w.cmd.SameRequest(cmd) }) ||
		slices.ContainsFunc(t.flight.batches, func(b *batch) bool { return slices.ContainsFunc(b.commands, cmd.SameRequest) }) ||
		r.locks.Load().Serve(cmd)
}

// submitOrRepeat is submit, but lets the copy of an answered request past a full disk: it
// only fetches the result. A request is under way until it is answered, so this looks second.
func (r *Replica) submitOrRepeat(w *write) (<-chan struct{}, error) {
	turn, err := r.submit(w)
	if kvpb.AsError(err).GetCode() != kvpb.Error_NO_SPACE {
		return turn, err
	}
	w.cmd.Stamp = uint64(r.store.Clock.Last())
	answered, readErr := r.store.engine.Answered(r.rangeID, w.cmd)
	if w.repeat = answered; !answered {
		return nil, cmp.Or(r.store.failedRead(readErr), err)
	}
	return r.submit(w)
}

// declines reports whether a follower that is exhausted drops a message.
func (r *Replica) declines(m *raftpb.Message) bool {
	now := r.store.Source.Boot()
	pausing := now < r.refused.until
	if m.GetType() == raftpb.MsgHeartbeat {
		return pausing
	}
	if m.GetType() != raftpb.MsgApp || !r.holdsUsersKeys() {
		return false
	}
	i := slices.IndexFunc(m.Entries, func(e *raftpb.Entry) bool { return e.GetIndex() > r.commit && r.store.holdsTooMuch(e) })
	if i < 0 {
		return false
	}
	if index := m.Entries[i].GetIndex(); !pausing && m.GetCommit() < index && index <= r.refused.index {
		return false // the others have had time to commit it, and could not
	}
	r.refused.index = max(r.refused.index, m.Entries[len(m.Entries)-1].GetIndex())
	if !pausing {
		r.refused.until = now + declinePause
		if limit := min(r.state.Load().Bytes, uint64(r.store.Space.Scratch())); limit > 0 {
			r.store.Transport.Send(NodeOf(m.GetFrom()), &peerpb.RaftMessage{RangeId: r.rangeID, WantSnapshot: r.id, SmallerThan: limit})
		}
	}
	return true
}

func (s *Store) holdsTooMuch(e *raftpb.Entry) bool {
	var entry peerpb.Entry
	return e.GetType() == raftpb.EntryNormal && entry.UnmarshalVTUnsafe(e.Data) == nil && slices.ContainsFunc(entry.Commands, s.tooMuch)
}

// affords refuses a snapshot that the disk has no room for. It replaces r, which may be nil.
func (s *Store) affords(st *peerpb.RangeState, r *Replica) error {
	bytes := int64(st.Bytes)
	if s.Space.CanGrow(bytes) || r != nil && bytes <= s.Space.Scratch() && (st.Bytes < r.state.Load().Bytes || !r.holdsUsersKeys()) {
		return nil
	}
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refused.until = s.Source.Boot() + declinePause
	}
	return kvpb.Errorf(kvpb.Error_NO_SPACE, "node %d has no room for the %d bytes of range %d", s.Node, bytes, st.Range.Id)
}
