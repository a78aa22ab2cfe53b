package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Replica is this node's copy of one range.
type Replica struct {
	store   *Store
	rangeID uint64
	id      uint64 // in Raft
	group   uint64 // in the Raft log
	log     *slog.Logger
	machine *state.Machine // the applier's alone

	// These are written under mu, and may be read without it.
	state  atomic.Pointer[peerpb.RangeState] // what is applied and visible
	leader atomic.Uint64                     // a Raft ID, or 0

	locks atomic.Pointer[state.Locks]
	move  atomic.Pointer[peerpb.Move] // what the balancer has asked of this leader
	// eagerUntil, on the boot clock, is how long the range is in every beat.
	eagerUntil atomic.Int64

	durable atomic.Uint64 // the descriptor's generation on disk
	wanted  atomic.Bool   // in the next early beat
	// tenancy changes whenever keys leave the replica, and is odd while its data is
	// being deleted or replaced. A read that sees either must not be believed.
	tenancy atomic.Uint64

	collecting  chan struct{} // holds a value during Collect
	freed       atomic.Uint64 // bytes collected since the last compaction
	freedBefore uint64        // Reclaim's alone
	reclaimed   bool          // likewise: it has compacted the replica in this run

	// mu guards the rest. Stamping a write, listing it as in flight and admitting
	// a read all happen under it, so no read can miss a write stamped below it.
	mu         sync.Mutex
	raft       *raft.RawNode
	term       uint64
	commit     uint64
	tenure     *tenure // nil unless this replica leads
	promise    promise
	closed     closed
	electAt    time.Duration // on the boot clock
	leaderless int           // terms since a leader was known
	// Until youngUntil, the other nodes may not have applied the split that made the range.
	youngUntil   time.Duration
	heir         bool // this node led its parent then
	checksum     *checksum
	awaitedUntil time.Duration // the tail goes on between another node's calls
	tail         tail
	seeding      bool // it is sending a snapshot that Raft has not asked for
	refused      refusal

	news      []*raftpb.Message // see holdBack
	newsTimer *time.Timer

	scheduled bool
	appending int           // tasks with the log writer
	applying  int           // tasks with the applier
	pauses    int           // while there are any, Raft is left alone
	changed   chan struct{} // see await
}

func newReplica(s *Store, st *peerpb.RangeState, pauses int) (*Replica, error) {
	r := &Replica{pauses: pauses, collecting: make(chan struct{}, 1), store: s, rangeID: st.Range.Id, id: s.ownID(st.Range), log: s.Logger.With("range", st.Range.Id)}
	r.group = groupOf(r.rangeID, r.id)
	r.newsTimer = time.AfterFunc(newsDelay, r.sendNews)
	return r, r.start(st)
}

// groupOf names a replica's log. A node that gets a range back starts a new one.
func groupOf(rangeID, raftID uint64) uint64 { return rangeID<<32 | raftID>>32 }

// start builds the Raft node from what is on disk: st in the engine, and the log.
// The replica must be new or paused.
func (r *Replica) start(st *peerpb.RangeState) (err error) {
	// This may sync, which under mu would hold up the beat of every range.
	if err := r.store.log.Align(r.group, st.Index, st.Term); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.machine, err = state.NewMachine(r.store.engine, st); err != nil {
		return err
	}
	if old := r.locks.Swap(r.machine.Locks()); old != nil {
		old.Abandon()
	}
	r.publish(st)
	r.tail = tail{}
	r.durable.Store(st.Range.Generation)
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        r.id,
		Storage:                   storage{r.store.log.Group(r.group), r},
		Applied:                   st.Index,
		ElectionTick:              math.MaxInt32 / 2, // never: promises and the lease time elections
		HeartbeatTick:             1,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             entryBytes,
		MaxCommittedSizePerReady:  16 << 20,
		MaxInflightMsgs:           256,
		MaxInflightBytes:          8 << 20,
		PreVote:                   true,
		CheckQuorum:               true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    libraryLog{r.log.With("from", "raft")},
	})
	if err != nil {
		return err
	}
	r.observe()
	if len(st.Range.Voters) == 1 {
		r.electAt = 0
	}
	return nil
}

// publish makes an applied state visible.
func (r *Replica) publish(st *peerpb.RangeState) {
	r.state.Store(st)
	r.closed.advance(st.Index, hlc.Timestamp(st.Closed))
	r.locks.Load().Tidy()
	r.rouse()
	r.notify()
}

// Descriptor returns the range's bounds and replicas, as far as they are applied.
func (r *Replica) Descriptor() *peerpb.Descriptor { return r.state.Load().Range }

// State returns what is applied. It must not be modified.
func (r *Replica) State() *peerpb.RangeState { return r.state.Load() }

// Locks returns the shares of transactions that are prepared here.
func (r *Replica) Locks() []*state.Lock { return r.locks.Load().All() }

// Leader returns the node that is thought to lead the range, or 0.
func (r *Replica) Leader() uint64 { return NodeOf(r.leader.Load()) }

// Info describes the range.
func (r *Replica) Info() *peerpb.RangeInfo {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := r.state.Load()
	return &peerpb.RangeInfo{
		Range: st.Range, Term: r.term, Leader: r.Leader(), Bytes: st.Bytes,
		Settled: r.durable.Load() == st.Range.Generation && slices.Contains(st.Range.Voters, r.id),
		Move:    r.move.Load(), Pinned: r.tenure != nil && r.tenure.pinned, Frontier: uint64(min(r.closed.timestamp, r.locks.Load().Oldest()-1)),
	}
}

// step gives Raft a message. It refuses only those of strangers, which need no answer.
func (r *Replica) step(m *raftpb.Message) {
	if err := r.raft.Step(m); err != nil {
		r.log.Debug("dropped a Raft message", "type", m.GetType(), "error", err)
	}
	r.observe()
}

// observe must follow every call that may change Raft's state, before mu is
// released: a leader stops serving in the same step that deposes it.
func (r *Replica) observe() {
	status := r.raft.BasicStatus()
	leads, term := status.RaftState == raft.StateLeader, status.GetTerm()
	if !leads || term != r.term {
		r.endTenure()
	}
	if term != r.term {
		r.deferElection(electionTime << min(r.leaderless, maxDoublings))
		r.leaderless++
	}
	if status.Lead != 0 {
		r.leaderless = 0
	}
	r.term, r.commit = term, status.GetCommit()
	if r.leader.Swap(status.Lead) != status.Lead {
		r.rouse()
		if r.notify(); status.Lead == 0 {
			r.alertWatches()
		}
	}
	if r.tenure != nil {
		r.tenure.level = false
	} else if leads {
		r.beginTenure()
	}
	r.schedule()
}

func (r *Replica) schedule() {
	if !r.scheduled {
		r.scheduled = true
		r.store.ready.Offer(r, 0)
	}
}

// await waits, with mu released, until done holds. It looks again whenever the
// leader, the lease, the closed timestamp or the outstanding tasks change.
func (r *Replica) await(ctx context.Context, done func() bool) error {
	for !done() {
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		changed := r.changed
		r.mu.Unlock()
		var err error
		select {
		case <-changed:
		case <-ctx.Done():
			err = kvpb.Unavailable("range %d: %v", r.rangeID, ctx.Err())
		case <-r.store.ctx.Done():
			err = kvpb.Unavailable("node %d is stopping", r.store.Node)
		}
		r.mu.Lock()
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) notify() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// storage is Raft's view of the log and the applied state.
type storage struct {
	*raftlog.Group
	r *Replica
}

// Entries stops the node if the log cannot be read. Raft would panic at the error, and
// takes a short answer as a limit on size.
func (s storage) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	entries, err := s.Group.Entries(lo, hi, maxSize)
	if err != nil && !errors.Is(err, raft.ErrCompacted) && !errors.Is(err, raft.ErrUnavailable) {
		s.r.store.stop(fmt.Errorf("reading the Raft log: %w", err))
		return nil, nil
	}
	return entries, err
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return s.HardState(), confState(s.r.Descriptor()), nil
}

// Snapshot only names a position. The data is streamed apart from Raft.
func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	st := s.r.state.Load()
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(st.Index), Term: new(st.Term), ConfState: confState(st.Range),
	}}, nil
}

func confState(d *peerpb.Descriptor) *raftpb.ConfState {
	// Raft may sort what it is given.
	return &raftpb.ConfState{Voters: append([]uint64(nil), d.Voters...), Learners: append([]uint64(nil), d.Learners...)}
}
