package raftlog

import (
	"bytes"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const testDir = "log"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, fs vfs.FS, segmentBytes int64) *Log {
	t.Helper()
	l, err := Open(fs, testDir, segmentBytes)
	check(t, err)
	t.Cleanup(func() { check(t, l.Close()) })
	return l
}

func entry(index, term uint64, size int) *raftpb.Entry {
	return &raftpb.Entry{Index: &index, Term: &term, Data: bytes.Repeat([]byte{byte(index + term)}, size)}
}

// one appends a single entry of term 1 to group 1.
func one(index uint64) []Update {
	return []Update{{Group: 1, Entries: []*raftpb.Entry{entry(index, 1, 100)}}}
}

func pbState(s hardState) *raftpb.HardState {
	return &raftpb.HardState{Term: &s.term, Vote: &s.vote, Commit: &s.commit}
}

func stateOf(g *Group) hardState {
	hs := g.HardState()
	return hardState{hs.GetTerm(), hs.GetVote(), hs.GetCommit()}
}

func wantLast(t *testing.T, l *Log, want uint64) {
	t.Helper()
	if got, err := l.Group(1).LastIndex(); got != want || err != nil {
		t.Fatalf("LastIndex = %d, %v, want %d", got, err, want)
	}
}

// onSync returns a file system that calls hook in place of each sync of data.
func onSync(hook func() error) vfs.FS {
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			return hook()
		}
		return nil
	}))
}

func TestSyncsPerCall(t *testing.T) {
	syncs := 0
	l := open(t, onSync(func() error { syncs++; return nil }), 1<<20)
	expect := func(name string, want int, err error) {
		t.Helper()
		if err != nil || syncs != want {
			t.Fatalf("%s: %d syncs, %v; want %d", name, syncs, err, want)
		}
		syncs = 0
	}
	setState := func(s hardState) error { return l.Append([]Update{{Group: 1, HardState: pbState(s)}}) }
	syncs = 0
	expect("two groups", 1, l.Append(append(append(one(1), one(2)...), Update{Group: 2, HardState: pbState(hardState{term: 1})})))
	expect("term", 1, setState(hardState{term: 1}))
	expect("vote", 1, setState(hardState{term: 1, vote: 3}))
	expect("commit", 0, setState(hardState{term: 1, vote: 3, commit: 1}))
	expect("nothing", 0, l.Append(nil))
	expect("align within the log", 0, l.Align(1, 2, 1))
	expect("align beyond the log", 1, l.Align(1, 9, 1))
	expect("align at the truncation point", 0, l.Align(1, 9, 1))
	if got, want := stateOf(l.Group(1)), (hardState{term: 1, vote: 3, commit: 9}); got != want {
		t.Fatalf("state %+v, want %+v: the vote stays unless the term rises", got, want)
	}
}

func TestBadCallsChangeNothing(t *testing.T) {
	l := open(t, vfs.NewMem(), 1<<20)
	check(t, l.Align(1, 5, 1))
	for name, err := range map[string]error{
		"gap":          l.Append(append(one(6), one(8)...)),
		"out of order": l.Append([]Update{{Group: 1, Entries: []*raftpb.Entry{entry(6, 1, 0), entry(6, 1, 0)}}}),
		"lost state":   l.Align(1, 4, 1),
	} {
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
	check(t, l.Append(one(3))) // already applied, so ignored
	wantLast(t, l, 5)
	check(t, l.Append(one(6)))
	if _, err := l.Group(1).Entries(6, 8, math.MaxUint64); !errors.Is(err, raft.ErrUnavailable) {
		t.Fatalf("reading past the end: %v", err)
	}
}

func TestFailedSyncPoisons(t *testing.T) {
	var failure error
	l := open(t, onSync(func() error { return failure }), 1<<20)
	check(t, l.Append(one(1)))
	failure = errorfs.ErrInjected
	first := l.Append(one(2))
	failure = nil
	for i, err := range []error{first, l.Append(one(2)), l.Append(nil), l.Align(1, 1, 1), l.DropOldest()} {
		if !errors.Is(err, errorfs.ErrInjected) {
			t.Errorf("call %d: %v, want the failure of the sync", i, err)
		}
	}
	wantLast(t, l, 1)
}

func TestReadersDoNotWaitForSync(t *testing.T) {
	duringSync := func() {}
	l := open(t, onSync(func() error { duringSync(); return nil }), 1<<20)
	l.cache.limit = 0
	check(t, l.Append(one(1)))
	duringSync = func() { // would deadlock if readers waited
		wantLast(t, l, 1)
		_, err := l.Group(1).Entries(1, 2, 0)
		check(t, err)
	}
	check(t, l.Append(one(2)))
	wantLast(t, l, 2)
}

func TestCacheKeepsOnlyTheNewest(t *testing.T) {
	l := open(t, vfs.NewMem(), 1<<20)
	l.cache.limit = 3 * (100 + entryOverhead)
	for i := uint64(1); i <= 10; i++ {
		check(t, l.Append(one(i)))
	}
	for i := uint64(1); i <= 10; i++ {
		if cached := l.Group(1).slot(i).cached != nil; cached != (i > 7) {
			t.Errorf("entry %d: cached = %t", i, cached)
		}
	}
}

func TestDropReclaimsSpace(t *testing.T) {
	fs := vfs.NewCrashableMem()
	l := open(t, fs, 500)
	for i := uint64(1); i <= 20; i++ {
		check(t, l.Append(one(i)))
	}
	for l.Oldest() != nil {
		check(t, l.DropOldest())
		numbers, err := l.dir.segmentNumbers()
		check(t, err)
		var size int64
		for _, n := range numbers {
			size += int64(len(readSegment(t, fs, n)))
		}
		if l.Size() != size {
			t.Fatalf("Size = %d, but the files hold %d", l.Size(), size)
		}
	}
	if l.Size() > 1000 {
		t.Fatalf("%d bytes remain", l.Size())
	}
	restarted := open(t, fs.CrashClone(vfs.CrashCloneCfg{}), 500)
	if restarted.Oldest() != nil {
		t.Fatal("a deleted segment came back after a crash")
	}
	wantLast(t, restarted, 20)
}

func TestConcurrentUseOnDisk(t *testing.T) {
	dir := t.TempDir() + "/new/log"
	l, err := Open(vfs.Default, dir, 2000)
	check(t, err)
	l.cache.limit = 0
	const entries = 300
	var done atomic.Bool
	var wg sync.WaitGroup
	repeat := func(f func() error) {
		wg.Go(func() {
			for !done.Load() {
				if err := f(); err != nil && !errors.Is(err, raft.ErrCompacted) && !errors.Is(err, raft.ErrUnavailable) {
					t.Error(err)
					return
				}
			}
		})
	}
	var snapshot uint64
	repeat(func() error { snapshot++; return l.Align(2, snapshot, 1) })
	repeat(l.DropOldest)
	repeat(func() error {
		first, _ := l.Group(1).FirstIndex()
		got, err := l.Group(1).Entries(first, first+1, 0)
		if err == nil && !bytes.Equal(got[0].GetData(), entry(first, 1, 100).GetData()) {
			return errors.New("read the wrong entry")
		}
		return err
	})
	for i := uint64(1); i <= entries && err == nil; i++ {
		err = l.Append(one(i))
	}
	done.Store(true)
	wg.Wait()
	check(t, errors.Join(err, l.Close()))

	l, err = Open(vfs.Default, dir, 2000)
	check(t, err)
	wantLast(t, l, entries)
	check(t, l.Close())
}

func TestOneOwnerAtATime(t *testing.T) {
	fs := vfs.NewMem()
	l := open(t, fs, 1<<20)
	if _, err := Open(fs, testDir, 1<<20); err == nil {
		t.Fatal("opened twice")
	}
	check(t, l.Close())
	if err := l.Append(one(1)); !errors.Is(err, ErrClosed) {
		t.Fatalf("Append after Close: %v", err)
	}
	open(t, fs, 1<<20)
}
