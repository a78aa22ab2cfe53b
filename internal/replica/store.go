package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/internal/feed"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/iolock"
	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const closeFlushTimeout = 5 * time.Second

// Transport reaches other nodes, and puts the clock on all that it sends.
type Transport interface {
	// Send queues a message without waiting, and reports false if it dropped it.
	Send(node uint64, m *peerpb.RaftMessage) bool
	// SendSnapshot streams the chunks that write produces, and returns once the
	// node has installed them.
	SendSnapshot(ctx context.Context, node uint64, write func(send func(*peerpb.SnapshotChunk) error) error) error
}

// Config describes a node to its Store.
type Config struct {
	Node uint64
	FS   vfs.FS
	Dir  string
	// Space is that of Dir. Without it, there is always room.
	Space *disk.Space
	// CacheBytes is shared equally by Pebble's blocks and the newest versions.
	CacheBytes int64
	// LogBytes is how much Raft log is kept for followers that are away. One that
	// misses more needs a snapshot.
	LogBytes int64
	// SnapshotRate is the most bytes per second that are sent as snapshots.
	SnapshotRate int64
	Source       hlc.Source
	Clock        *hlc.Clock
	// StartMark is the clock's high-water mark from the node's last run, or 0.
	StartMark hlc.Timestamp
	Transport Transport
	Logger    *slog.Logger
}

// Store holds a node's replicas, and the engine and log that they share.
type Store struct {
	Config
	// Hub tells of changes to the users' keys that the node holds.
	Hub *feed.Hub
	// InUse protects the history that this node's clients are reading.
	InUse Holds
	swept atomic.Uint64 // the expiries up to this have been announced

	options *pebble.Options
	db      *pebble.DB
	log     *raftlog.Log
	engine  *state.Engine
	// forgotten stands for the promises of the last run.
	forgotten promise

	ctx  context.Context
	stop context.CancelCauseFunc
	jobs sync.WaitGroup

	// Raft's flow control bounds these, and a replica is in ready at most once.
	ready   *rpc.Outbox[*Replica]
	appends *rpc.Outbox[task]
	applies *rpc.Outbox[task]
	flushes *rpc.Outbox[func()] // each runs once what was applied before it is durable
	beatNow chan struct{}
	// eagerUntil is about the latest of the replicas'.
	eagerUntil atomic.Int64
	// draining is set once the node wants no more leases.
	draining atomic.Bool
	// stalled is set while the log writer or the applier is stuck.
	stalled           atomic.Bool
	logging, applying progress

	throttle   *rate.Limiter
	sending    chan struct{} // a slot for each snapshot that is being sent
	installing iolock.Mutex  // held to install a snapshot, or to remove a replica
	changing   sync.Mutex    // held to replace replicas
	replicas   atomic.Pointer[replicaSet]
}

// replicaSet is never modified, only replaced. Its ranges are disjoint, except that
// a split adds the new range just before it narrows the old one.
type replicaSet struct {
	byID   map[uint64]*Replica
	sorted []*Replica // by space, then start key
}

// Open opens or creates a store. It does nothing until Run.
func Open(cfg Config) (_ *Store, err error) {
	cfg.Space = cmp.Or(cfg.Space, new(disk.Space))
	s := &Store{
		Hub:      feed.NewHub(),
		Config:   cfg,
		options:  mvcc.Options(cfg.CacheBytes / 2),
		ready:    rpc.NewOutbox[*Replica](math.MaxInt),
		appends:  rpc.NewOutbox[task](math.MaxInt),
		applies:  rpc.NewOutbox[task](math.MaxInt),
		flushes:  rpc.NewOutbox[func()](math.MaxInt),
		throttle: rate.NewLimiter(rate.Limit(cfg.SnapshotRate), chunkBytes),
		beatNow:  make(chan struct{}, 1),
		sending:  make(chan struct{}, 2),
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.replicas.Store(&replicaSet{byID: map[uint64]*Replica{}})
	if cfg.StartMark != 0 {
		// A beat's bound is at most a lease ahead of a clock that this node accepted.
		s.forgotten.extend(cfg.Source.Boot(), cfg.StartMark.Add(leaseDuration))
	}
	if err := s.openFiles(); err != nil {
		return nil, s.explain(err)
	}
	if err := s.load(); err != nil {
		s.stop(err) // so that closing flushes nothing
		return nil, errors.Join(s.explain(err), s.Close())
	}
	return s, nil
}

func (s *Store) load() error {
	states, err := state.Load(s.db, false)
	for _, st := range states {
		// The range has changed again since this replica was removed, or a crash cut
		// short the erasing of one that a replayed split had made.
		id := s.ownID(st.Range)
		if first, _ := s.log.Group(groupOf(st.Range.Id, id)).FirstIndex(); id == 0 || st.Index == state.FirstIndex && first > state.FirstIndex+1 {
			err = errors.Join(err, s.erase(st.Range))
		} else {
			err = errors.Join(err, s.add(st))
		}
	}
	return err
}

// add starts a replica from a state that is durable in the engine.
func (s *Store) add(st *peerpb.RangeState) error {
	r, err := newReplica(s, st, 0)
	if err != nil {
		return fmt.Errorf("opening range %d: %w", st.Range.Id, err)
	}
	s.list(r, true)
	return nil
}

// list puts a replica in the set in place of any other of its range, or takes it out.
func (s *Store) list(r *Replica, present bool) {
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.replicas.Load()
	set := &replicaSet{maps.Clone(old.byID), slices.DeleteFunc(slices.Clone(old.sorted), func(o *Replica) bool { return o.rangeID == r.rangeID })}
	if delete(set.byID, r.rangeID); present {
		i, _ := slices.BinarySearchFunc(set.sorted, r, func(a, b *Replica) int { return state.CompareRanges(a.Descriptor(), b.Descriptor()) })
		set.byID[r.rangeID], set.sorted = r, slices.Insert(set.sorted, i, r)
	}
	s.replicas.Store(set)
}

// FirstRanges is how many ranges a cluster starts with. Their IDs count from 1.
const FirstRanges = 2

// Bootstrap creates a cluster's first two ranges, with this node as their only
// replica, unless it has done so before. The system range starts with one key.
func (s *Store) Bootstrap(key, value []byte) error {
	s.installing.Lock()
	defer s.installing.Unlock()
	if len(s.Replicas()) > 0 {
		return nil
	}
	b := s.db.NewBatch()
	_, err := mvcc.Put(b, state.SystemSpace, mvcc.Version{Key: key, Value: value, Timestamp: 1})
	for i, space := range [FirstRanges]mvcc.Space{state.UserSpace, state.SystemSpace} {
		err = errors.Join(err, state.Save(b, &peerpb.RangeState{Index: state.FirstIndex, Term: 1, Range: &peerpb.Descriptor{
			Id: uint64(i + 1), Space: uint32(space), Generation: 1, Voters: []uint64{raftID(1, s.Node)},
		}}))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(s.engine.Commit(b), s.flush(s.ctx)); err != nil {
		return err
	}
	return s.load()
}

// Run drives the replicas until ctx ends, or until the disk fails or an
// invariant breaks, which it returns. Either way every waiting call is released.
func (s *Store) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { s.stop(nil) })()
	for _, loop := range []func() error{s.schedule, s.writeLog, s.apply, s.makeDurable, s.beat, s.truncate, s.watchStalls, s.announceExpiries} {
		s.jobs.Go(func() { s.stop(loop()) })
	}
	s.jobs.Wait()
	for _, r := range s.Replicas() {
		r.mu.Lock()
		r.pauses++
		r.endTenure()
		r.mu.Unlock()
	}
	if err := context.Cause(s.ctx); !errors.Is(err, context.Canceled) {
		return s.explain(err)
	}
	return nil
}

// Close releases the files, once Run and all calls have returned.
func (s *Store) Close() error {
	s.stop(nil)
	if errors.Is(context.Cause(s.ctx), context.Canceled) {
		ctx, cancel := context.WithTimeout(context.Background(), closeFlushTimeout)
		defer cancel()
		_ = s.flush(ctx) // it only spares the next start a replay of the log
	}
	return errors.Join(s.engine.Replaced(), s.db.Close(), s.log.Close())
}

// flush makes what is applied durable. On a failing disk Pebble would try for ever.
func (s *Store) flush(ctx context.Context) error {
	done, err := s.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// makeDurable flushes for many ranges at once, and apart from the applier.
func (s *Store) makeDurable() (err error) {
	var waiting []func()
	for {
		if waiting, err = s.flushes.Take(s.ctx, waiting); err != nil {
			return err
		}
		if err := s.flush(s.ctx); err != nil {
			return err
		}
		for _, then := range waiting {
			then()
		}
	}
}

// Drain tells the other nodes to hand this one no more leases.
func (s *Store) Drain() { s.draining.Store(true) }

// Replicas returns the replicas in key order. The slice must not be modified.
func (s *Store) Replicas() []*Replica { return s.replicas.Load().sorted }

// Pace returns how long to rest between looks at every replica: least or, on a node
// with many, longer.
func (s *Store) Pace(least time.Duration) time.Duration {
	return max(least, min(time.Duration(len(s.Replicas()))*400*time.Microsecond, 400*time.Millisecond))
}

// Replica returns this node's replica of a range, or nil.
func (s *Store) Replica(rangeID uint64) *Replica { return s.replicas.Load().byID[rangeID] }

// Holding returns this node's replica of the range that holds a key, or nil.
func (s *Store) Holding(place state.Place) *Replica {
	r, _ := state.Find(s.Replicas(), (*Replica).Descriptor, place)
	return r
}

// Touching returns this node's replicas that hold a key of a span, in order.
func (s *Store) Touching(space mvcc.Space, span *kvpb.Span) []*Replica {
	return state.Touching(s.Replicas(), (*Replica).Descriptor, space, span)
}

// A replica's Raft ID holds the generation of the descriptor that added it, so
// it is never used twice, and then its node's ID.
func raftID(generation, node uint64) uint64 { return generation<<32 | node }

// NodeOf returns the node of a replica, given its Raft ID.
func NodeOf(raftID uint64) uint64 { return raftID & math.MaxUint32 }

// ownID returns the Raft ID of this node's replica, also if that was just removed, or 0.
func (s *Store) ownID(d *peerpb.Descriptor) uint64 {
	if NodeOf(d.Removed) == s.Node {
		return d.Removed
	}
	return ReplicaOn(d, s.Node)
}

// ReplicaOn returns the Raft ID of a node's replica, or 0.
func ReplicaOn(d *peerpb.Descriptor, node uint64) uint64 {
	for _, id := range slices.Concat(d.Voters, d.Learners) {
		if NodeOf(id) == node {
			return id
		}
	}
	return 0
}
