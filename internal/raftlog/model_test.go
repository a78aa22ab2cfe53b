package raftlog

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const modelGroups = 3

// modelGroup is what one group should hold.
type modelGroup struct {
	*raft.MemoryStorage
	state hardState
	// synced is the commit index that must survive a crash.
	synced uint64
}

func storageAfter(base entryID) *raft.MemoryStorage {
	s := raft.NewMemoryStorage()
	_ = s.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: &base.index, Term: &base.term}}) // cannot be out of date
	return s
}

func (g *modelGroup) bounds() (base, last uint64) {
	first, _ := g.FirstIndex()
	last, _ = g.LastIndex()
	return first - 1, last
}

type model [modelGroups]modelGroup

func (m model) clone(t *testing.T) model {
	for id := range m {
		g := &m[id]
		base, last := g.bounds()
		term, err := g.Term(base)
		check(t, err)
		entries, _ := g.Entries(base+1, last+1, math.MaxUint64) // fails if there are none
		g.MemoryStorage = storageAfter(entryID{base, term})
		check(t, g.Append(entries))
	}
	return m
}

// diff describes how the log differs from the model. After a crash, commit
// indexes may have fallen back as far as the synced ones.
func (m model) diff(l *Log, rng *rand.Rand, crashed bool) error {
	for id := range m {
		want, got := &m[id], l.Group(uint64(id))
		state := stateOf(got)
		if crashed && want.synced <= state.commit && state.commit <= want.state.commit {
			state.commit = want.state.commit
		}
		if state != want.state {
			return fmt.Errorf("group %d: state %+v, want %+v (synced commit %d)", id, state, want.state, want.synced)
		}
		base, last := want.bounds()
		gotFirst, _ := got.FirstIndex()
		gotLast, _ := got.LastIndex()
		if gotFirst != base+1 || gotLast != last {
			return fmt.Errorf("group %d: holds [%d, %d], want [%d, %d]", id, gotFirst, gotLast, base+1, last)
		}
		for i := max(base, 1) - 1; i <= last+1; i++ {
			gotTerm, gotErr := got.Term(i)
			if wantTerm, wantErr := want.Term(i); gotTerm != wantTerm || gotErr != wantErr {
				return fmt.Errorf("group %d: Term(%d) = %d, %v, want %d, %v", id, i, gotTerm, gotErr, wantTerm, wantErr)
			}
		}
		lo := between(rng, base, last+1)
		for _, q := range [][3]uint64{{base + 1, last + 1, math.MaxUint64}, {lo, between(rng, lo, last+1), rng.Uint64N(400)}} {
			gotEntries, gotErr := got.Entries(q[0], q[1], q[2])
			wantEntries, wantErr := want.Entries(q[0], q[1], q[2])
			if gotErr != wantErr || !slices.EqualFunc(gotEntries, wantEntries, func(a, b *raftpb.Entry) bool { return proto.Equal(a, b) }) {
				return fmt.Errorf("group %d: Entries%v = %d entries, %v; want %d others, %v", id, q, len(gotEntries), gotErr, len(wantEntries), wantErr)
			}
		}
	}
	return nil
}

// between returns a number in [lo, hi].
func between(rng *rand.Rand, lo, hi uint64) uint64 {
	return lo + rng.Uint64N(hi-lo+1)
}

// simulation drives a log and its model through random operations and crashes.
type simulation struct {
	t     *testing.T
	rng   *rand.Rand
	fs    *vfs.MemFS
	log   *Log
	model model
	// fuse counts down the changes to the disk. From zero on, all of them fail.
	fuse int
}

func (s *simulation) open() error {
	fs := errorfs.Wrap(s.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead || op.Kind == errorfs.OpFileClose {
			return nil
		}
		if s.fuse--; s.fuse < 0 {
			return errorfs.ErrInjected
		}
		return nil
	}))
	l, err := Open(fs, "data/log", 500+s.rng.Int64N(8000))
	if err == nil {
		l.cache.limit = s.rng.Int64N(4000)
		s.log = l
	}
	return err
}

// crash restarts the log, which must then match one of the outcomes.
func (s *simulation) crash(outcomes ...model) {
	check(s.t, s.log.Close())
	for {
		// Without a clone, only the process dies and unsynced data stays at risk.
		if s.rng.IntN(3) > 0 {
			s.fs = s.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * s.rng.IntN(3), RNG: s.rng})
		}
		s.fuse = s.rng.IntN(40) // recovery can crash too
		err := s.open()
		if err == nil {
			break
		}
		if !errors.Is(err, errorfs.ErrInjected) {
			s.t.Fatal(err)
		}
	}
	var diffs error
	for _, m := range outcomes {
		diff := m.diff(s.log, s.rng, true)
		if diff == nil {
			for id := range m {
				m[id].state = stateOf(s.log.Group(uint64(id)))
				m[id].synced = m[id].state.commit
			}
			s.model = m
			return
		}
		diffs = errors.Join(diffs, diff)
	}
	s.t.Fatalf("after a crash: %v", diffs)
}

func (s *simulation) append(m *model) error {
	var updates []Update
	for range 1 + s.rng.IntN(4) {
		u := Update{Group: s.rng.Uint64N(modelGroups)}
		g := &m[u.Group]
		before := g.state
		_, last := g.bounds()
		next := last + 1
		if s.rng.IntN(6) == 0 { // a new leader, whose log may differ
			g.state.term, g.state.vote = g.state.term+1, s.rng.Uint64N(3)
			next = between(s.rng, g.state.commit+1, next)
		}
		for i := range s.rng.Uint64N(4) {
			size := s.rng.IntN(150)
			if s.rng.IntN(20) == 0 {
				size = 9000 // spans several blocks, so it can be torn
			}
			u.Entries = append(u.Entries, entry(next+i, g.state.term, size))
		}
		check(s.t, g.Append(u.Entries))
		if _, last = g.bounds(); s.rng.IntN(2) == 0 {
			g.state.commit = between(s.rng, g.state.commit, last)
		}
		if g.state != before {
			u.HardState = pbState(g.state)
		}
		if len(u.Entries) > 0 || g.state.term != before.term {
			g.synced = g.state.commit
		}
		updates = append(updates, u)
	}
	return s.log.Append(updates)
}

func (s *simulation) align(m *model) error {
	id := s.rng.Uint64N(modelGroups)
	g := &m[id]
	base, last := g.bounds()
	index := between(s.rng, base, last+3)
	term, err := g.Term(index)
	if err != nil || (index > g.state.commit && s.rng.IntN(2) == 0) {
		term = g.state.term + 1
		g.MemoryStorage = storageAfter(entryID{index, term})
		g.state, g.synced = hardState{term: term, commit: index}, index
	}
	g.state.commit = max(g.state.commit, index)
	return s.log.Align(id, index, term)
}

func (s *simulation) drop(m *model) error {
	oldest := s.log.Oldest()
	for _, id := range slices.Sorted(maps.Keys(oldest)) {
		g := &m[id]
		check(s.t, g.Compact(oldest[id]))
		g.state.commit = max(g.state.commit, oldest[id])
		g.synced = g.state.commit
	}
	return s.log.DropOldest()
}

func (s *simulation) step() {
	s.fuse = math.MaxInt
	if s.rng.IntN(8) == 0 {
		s.fuse = s.rng.IntN(1 + s.rng.IntN(14))
	}
	next := s.model.clone(s.t)
	var err error
	switch n := s.rng.IntN(20); {
	case n < 13:
		err = s.append(&next)
	case n < 14:
		err = s.align(&next)
	case n < 19:
		err = s.drop(&next)
	default:
		s.crash(s.model)
		return
	}
	if errors.Is(err, errorfs.ErrInjected) {
		s.crash(next, s.model)
		return
	}
	check(s.t, err)
	s.model = next
	check(s.t, s.model.diff(s.log, s.rng, false))
}

// Everything acknowledged survives, and an interrupted operation takes effect
// entirely or not at all.
func TestAgainstMemoryStorage(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := simulation{t: t, rng: rand.New(rand.NewPCG(seed, 0)), fs: vfs.NewCrashableMem(), fuse: math.MaxInt}
			for id := range s.model {
				s.model[id].MemoryStorage = raft.NewMemoryStorage()
			}
			check(t, s.open())
			for range 200 {
				s.step()
			}
			check(t, s.log.Close())
		})
	}
}
