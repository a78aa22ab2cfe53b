package replica

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// electionTime is left to an election that has begun, and pollTime to a
	// pre-vote, which is harmless to repeat. Each gets up to electionJitter more.
	electionTime   = 400 * time.Millisecond
	pollTime       = 50 * time.Millisecond
	electionJitter = 100 * time.Millisecond
	// electionTime doubles with each election that fails, since on a slow disk or
	// network the votes may take longer than that.
	maxDoublings = 4
	// transferContext marks the votes that a leader's handover has started.
	transferContext = "CampaignTransfer"
)

// tenure is what a replica knows only while it leads, for one term.
//
// Its clock is above every stamp in the log, because each came in a message that
// moved the clock, and above all that earlier leaders served or closed, because
// each vote came from a replica whose promise was over or released.
type tenure struct {
	began time.Duration
	lease lease
	// answered is the last turn of beats that found a recent answer from a majority.
	answered uint64
	// established is set once an entry of this term, and so all before it, is applied.
	established bool
	// start is the clock then. An observation of this node counts as no lower, since
	// one from before says nothing of what another leader stamped.
	start hlc.Timestamp
	// pinned is set if an operator chose this leader.
	pinned bool
	// handover is when one began, or 0. From then on the term serves nothing, since
	// the successor's votes ignore promises.
	handover  time.Duration
	successor uint64

	flight    flight
	appended  uint64   // the index of its last entry
	overdue   bool     // a batch has waited for a beat
	held      []*write // timed ahead of the clock, earliest first
	heldBytes int
	claims    []*claim

	followers []position
	// level is set while no follower lags, and Raft has done nothing since that was seen.
	level  bool
	ticked time.Duration
	heard  map[uint64]time.Duration // each follower's last Raft message
}

func (r *Replica) beginTenure() {
	r.tenure = &tenure{began: r.store.Source.Boot(), heard: map[uint64]time.Duration{}}
	r.log.Debug("leading", "term", r.term)
	r.wantBeat()
}

func (r *Replica) endTenure() {
	if t := r.tenure; t != nil {
		r.tenure = nil
		t.flight.abandon(r.rangeID)
		t.dropHeld()
		t.dropClaims()
		r.move.Store(nil)
		r.notify()
		r.log.Debug("no longer leading", "handover", t.handover != 0, "term", r.term)
	}
}

// admit reads the clock, provided that the lease covers that reading.
func (r *Replica) admit() (hlc.Timestamp, error) {
	t := r.tenure
	if t == nil || t.handover != 0 {
		return 0, kvpb.Unavailable("node %d does not lead range %d", r.store.Node, r.rangeID)
	}
	now, err := r.now()
	if err != nil {
		return 0, kvpb.Unavailable("node %d: %v", r.store.Node, err)
	}
	if !t.established || !t.lease.covers(r.store.Source.Boot(), now) {
		return 0, kvpb.Unavailable("range %d has no lease: node %d has not heard from a majority of its replicas", r.rangeID, r.store.Node)
	}
	return now, nil
}

// Leased reports whether this replica can serve as the leader now.
func (r *Replica) Leased() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.admit()
	return err == nil
}

// stepDown makes Raft find no quorum. It has no call for that, but a second check
// sees no answer since the first. It takes the check only from a local sender.
func (r *Replica) stepDown() {
	for range 2 {
		r.step(&raftpb.Message{Type: raftpb.MsgCheckQuorum.Enum(), From: new(raft.LocalApplyThread)})
	}
	r.deferElection(electionTime)
}

func (r *Replica) deferElection(d time.Duration) {
	r.electAt = jittered(r.store.Source.Boot() + d)
}

func jittered(at time.Duration) time.Duration { return at + rand.N(electionJitter) }

// free reports whether this replica may vote, for itself or another.
func (r *Replica) free(forgotten promise) bool {
	clock, err := r.store.Clock.Now()
	now := r.store.Source.Boot()
	return err == nil && r.promise.over(now, clock) && forgotten.over(now, clock)
}

// mayVote decides whether Raft gets to see a request for a vote. Raft's own
// check counts ticks, and forgets at a restart.
func (r *Replica) mayVote(m *raftpb.Message) bool {
	if string(m.Context) == transferContext {
		return true // the leader has stopped serving, and its clock came with the request
	}
	return r.free(r.store.forgotten) && r.raft.ForgetLeader() == nil
}

// campaign stands for election once the leader has been silent for a lease.
func (r *Replica) campaign(now time.Duration) {
	if now < r.electAt || r.store.stalled.Load() {
		return
	}
	// A sole voter can have promised only itself. If it just seems to be one while
	// its log is replayed, Raft does not let it stand.
	forgotten := r.store.forgotten
	if len(r.Descriptor().Voters) == 1 {
		forgotten = promise{}
	}
	if !r.free(forgotten) {
		return
	}
	if r.deferElection(pollTime); r.heir && now < r.youngUntil {
		r.electAt = now + beatInterval/2
	}
	r.rouse()
	err := r.raft.ForgetLeader()
	if err == nil && slices.Contains(r.Descriptor().Voters, r.id) {
		err = r.raft.Campaign()
	}
	if err != nil {
		r.log.Debug("could not stand for election", "error", err)
	}
	r.observe()
}

// Transfer hands the range over to another node, and waits until that one leads.
func (r *Replica) Transfer(ctx context.Context, to *peerpb.Transfer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := r.admit(); err != nil {
		return err
	}
	node := to.Node
	if node == r.store.Node {
		r.tenure.pinned = r.tenure.pinned || to.Pin
		return nil
	}
	target := ReplicaOn(r.Descriptor(), node)
	if target == 0 {
		return kvpb.Invalid("node %d has no replica of range %d", node, r.rangeID)
	}
	if !slices.ContainsFunc(r.followers(), func(f Follower) bool { return f.Node == node && f.CanLead() }) {
		return kvpb.Unavailable("node %d cannot lead range %d yet: it is unreachable, stopping, still catching up, or its disk is full or stalled", node, r.rangeID)
	}
	t := r.tenure
	if err := r.propose(); err != nil {
		r.store.stop(err)
		return err
	}
	t.handover, t.successor = r.store.Source.Boot(), target
	t.dropHeld()
	r.raft.TransferLeader(target)
	r.rouse()
	r.observe()

	ctx, cancel := context.WithTimeout(ctx, 2*leaseDuration)
	defer cancel()
	if r.await(ctx, func() bool { return r.tenure != t && r.Leader() != 0 }) != nil || r.Leader() != node {
		return kvpb.Unavailable("node %d did not take over range %d", node, r.rangeID)
	}
	return nil
}
