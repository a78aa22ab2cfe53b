package replica

import (
	"cmp"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// A follower is caught up if it is within closeBehind entries, and has
	// acknowledged a beat within answerTime.
	closeBehind = 32
	answerTime  = 2 * idleStride * beatInterval
)

// Follower is another replica, as the leader sees it.
type Follower struct {
	Node     uint64
	Voter    bool
	CaughtUp bool
	Draining bool
}

// CanLead reports whether the follower may be handed the lease.
func (f Follower) CanLead() bool { return f.Voter && f.CaughtUp && !f.Draining }

// Followers returns the other replicas, and the descriptor that lists them. It
// returns nil for that unless this replica holds the lease.
func (r *Replica) Followers() (*peerpb.Descriptor, []Follower) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := r.admit(); err != nil {
		return nil, nil
	}
	return r.Descriptor(), r.followers()
}

func (r *Replica) followers() (followers []Follower) {
	now, applied := r.store.Source.Boot(), r.state.Load().Index
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == r.id {
			return
		}
		granted, ok := r.tenure.lease.grants[id]
		followers = append(followers, Follower{
			Node: NodeOf(id), Voter: !p.IsLearner, Draining: granted.draining || granted.full && !r.store.mustYield(),
			CaughtUp: ok && now-granted.sent < answerTime && p.State == tracker.StateReplicate && p.Match+closeBehind >= applied,
		})
	})
	return followers
}

// Intend has the leader move a replica, in place of any earlier move, or with nil stop.
func (r *Replica) Intend(move *peerpb.Move) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.admit()
	if err == nil {
		r.move.Store(move)
	}
	return err
}

// Intent returns the move that is under way, or nil.
func (r *Replica) Intent() *peerpb.Move { return r.move.Load() }

// Change is one step in a range's replicas. One voter at a time keeps old and
// new majorities overlapping.
type Change = raftpb.ConfChangeType

// The changes.
const (
	AddLearner = raftpb.ConfChangeAddLearnerNode
	Promote    = raftpb.ConfChangeAddNode
	Remove     = raftpb.ConfChangeRemoveNode
)

// ProposeChange proposes a change to a node's replica. It does nothing if the
// range has changed since d.
func (r *Replica) ProposeChange(d *peerpb.Descriptor, change Change, node uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := r.admit(); err != nil || r.Descriptor().Generation != d.Generation {
		return err
	}
	id := cmp.Or(ReplicaOn(d, node), raftID(d.Generation+1, node))
	defer r.schedule()
	return r.raft.ProposeConfChange(&raftpb.ConfChangeV2{Changes: []*raftpb.ConfChangeSingle{{Type: &change, NodeId: &id}}})
}

// applyConfChange also makes the change durable. A replica that forgot it in a
// crash might wait for the vote of one that is gone.
func (r *Replica) applyConfChange(e *raftpb.Entry) error {
	change := new(raftpb.ConfChangeV2)
	if err := proto.Unmarshal(e.Data, change); err != nil {
		return fmt.Errorf("log entry %d is malformed: %w", e.GetIndex(), err)
	}
	if err := r.switchReplicas(e, change); err != nil {
		return err
	}
	r.awaitDurable()
	return nil
}

// awaitDurable has the descriptor that was just applied flushed, and noted as that.
func (r *Replica) awaitDurable() {
	generation := r.machine.State().Range.Generation
	r.store.flushes.Offer(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.durable.Store(max(r.durable.Load(), generation))
	}, 0)
}

// switchReplicas changes Raft's configuration, the descriptor and the lease's
// majority under one hold of mu.
func (r *Replica) switchReplicas(e *raftpb.Entry, change *raftpb.ConfChangeV2) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	conf := r.raft.ApplyConfChange(change)
	if err := r.machine.ChangeReplicas(e.GetIndex(), e.GetTerm(), conf.Voters, conf.Learners); err != nil {
		return err
	}
	r.publish(r.machine.State())
	if r.tenure != nil {
		r.tenure.lease.recount(conf.Voters)
		if len(conf.Voters) == 1 {
			// Nobody is left to take over, and nobody can be elected without this vote.
			r.tenure.handover = 0
		}
		r.log.Info("replicas changed", "voters", nodes(conf.Voters), "learners", nodes(conf.Learners))
	}
	r.observe()
	return nil
}

func nodes(raftIDs []uint64) (ids []uint64) {
	for _, id := range raftIDs {
		ids = append(ids, NodeOf(id))
	}
	return ids
}
