package state

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Lock is a prepared share of a transaction. It keeps others from writing what it
// read, and from touching what it will write.
type Lock struct {
	prepare   *peerpb.Command
	result    *peerpb.Result
	footprint peerpb.Footprint
	gone      chan struct{}
	// ended is the applier's alone. Readers must go on seeing the lock until they
	// can see its versions.
	ended bool
}

// Attempt returns the attempt that holds the lock.
func (l *Lock) Attempt() *peerpb.Attempt { return l.prepare.Attempt }

// Gone is closed once the lock no longer counts. Whoever waited must look again.
func (l *Lock) Gone() <-chan struct{} { return l.gone }

func (l *Lock) blocks(cmd *peerpb.Command) *peerpb.Result {
	return &peerpb.Result{Stamp: cmd.Stamp, BlockedBy: l.Attempt().Id}
}

// compareAge orders attempts the same way in every range, oldest first.
func compareAge(a, b *peerpb.Command) int {
	return cmp.Or(cmp.Compare(a.Age, b.Age), bytes.Compare(a.Attempt.GetId(), b.Attempt.GetId()))
}

// Locks holds a range's locks, in the order of their stamps. Only the applier
// changes it, and never where a reader may be looking.
type Locks struct {
	list   atomic.Pointer[[]*Lock]
	untidy bool
}

// All returns the locks. The slice must not be modified.
func (ls *Locks) All() []*Lock {
	if list := ls.list.Load(); list != nil {
		return *list
	}
	return nil
}

// Of returns an attempt's lock, or nil.
func (ls *Locks) Of(attempt []byte) *Lock {
	for _, l := range ls.All() {
		if bytes.Equal(l.Attempt().Id, attempt) {
			return l
		}
	}
	return nil
}

// Serve reports whether a lock belongs to an attempt at a command's request.
func (ls *Locks) Serve(cmd *peerpb.Command) bool {
	return slices.ContainsFunc(ls.All(), func(l *Lock) bool { return l.prepare.SameRequest(cmd) })
}

// Writing returns the first lock that may yet write one of the keys at or below
// ts, and its stamp; or else nil and hlc.Max.
func (ls *Locks) Writing(keys kvpb.Spans, ts hlc.Timestamp) (*Lock, hlc.Timestamp) {
	for _, l := range ls.All() {
		if stamp := hlc.Timestamp(l.prepare.Stamp); stamp <= ts && l.footprint.Writes.Overlaps(keys) {
			return l, stamp
		}
	}
	return nil, hlc.Max
}

// Oldest returns the lowest stamp of a lock, or hlc.Max.
func (ls *Locks) Oldest() hlc.Timestamp {
	if all := ls.All(); len(all) > 0 {
		return hlc.Timestamp(all[0].prepare.Stamp)
	}
	return hlc.Max
}

// floor returns the lowest timestamp that a lock may yet write at, or hlc.Max.
func (ls *Locks) floor() uint64 {
	floor := uint64(hlc.Max)
	for _, l := range ls.All() {
		if l.ended {
			continue
		}
		floor = min(floor, l.prepare.Stamp)
		for _, v := range l.prepare.Versions {
			floor = min(floor, cmp.Or(v.Timestamp, floor))
		}
	}
	return floor
}

// blocking returns the oldest lock that is in a command's way, or nil. That
// includes another attempt at the same request, which may yet give it a result.
func (ls *Locks) blocking(cmd *peerpb.Command) (oldest *Lock) {
	all := ls.All()
	if len(all) == 0 {
		return nil
	}
	footprint := cmd.Footprint()
	for _, l := range all {
		p := l.prepare
		twin := p.SameRequest(cmd)
		// A fence must not cost its own holder the lock, nor outlast the lease that it saw.
		if p.Fence != nil && (cmd.Kind == peerpb.Command_LOCK && cmd.Token != 0 || cmd.Stamp >= l.result.ValidUntil) {
			continue
		}
		if !l.ended && (twin || l.footprint.Conflicts(footprint)) && (oldest == nil || compareAge(p, oldest.prepare) < 0) {
			oldest = l
		}
	}
	return oldest
}

func (ls *Locks) add(record *peerpb.AttemptRecord) {
	l := &Lock{prepare: record.Prepare, result: record.Result, footprint: record.Prepare.Footprint(), gone: make(chan struct{})}
	ls.list.Store(new(append(ls.All(), l))) // readers' slices end before it
}

func (ls *Locks) end(l *Lock) { l.ended, ls.untidy = true, true }

// Tidy drops the locks that have ended.
func (ls *Locks) Tidy() {
	if !ls.untidy {
		return
	}
	old := ls.All()
	ls.list.Store(new(slices.DeleteFunc(slices.Clone(old), func(l *Lock) bool { return l.ended })))
	for _, l := range old {
		if l.ended {
			close(l.gone)
		}
	}
	ls.untidy = false
}

// Abandon wakes all who wait, when a snapshot has replaced the range's state.
func (ls *Locks) Abandon() {
	for _, l := range ls.All() {
		close(l.gone)
	}
}

func (m *Machine) loadLocks() error {
	var prepared []*peerpb.AttemptRecord
	err := each(m.engine.DB, localBounds(attemptSpace, m.state.Range.Id), func(key, value []byte) error {
		m.note(splitAttemptKey(key))
		record := new(peerpb.AttemptRecord)
		err := record.UnmarshalVT(value)
		if record.Prepare != nil {
			prepared = append(prepared, record)
		}
		return err
	})
	slices.SortFunc(prepared, func(a, b *peerpb.AttemptRecord) int { return cmp.Compare(a.Prepare.Stamp, b.Prepare.Stamp) })
	for _, record := range prepared {
		m.locks.add(record)
	}
	return err
}
