package raftlog

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// Group is the log of one Raft group. Its methods follow [raft.Storage]. They
// see entries once those are synced, and never wait for a write or a sync.
type Group struct {
	log   *Log
	state hardState
	// base is the truncation point, and slots[i] is entry base.index+1+i.
	// Later slots never lie in earlier segments.
	base  entryID
	slots []slot
}

// slot locates one entry.
type slot struct {
	term    uint64
	segment *segment // nil only during recovery, for an entry not seen yet
	offset  int64
	size    uint32        // as Raft counts it: proto.Size
	cached  *raftpb.Entry // nil once evicted
}

// HardState returns a copy of the group's hard state. It is never nil.
func (g *Group) HardState() *raftpb.HardState {
	g.log.mu.RLock()
	s := g.state
	g.log.mu.RUnlock()
	return &raftpb.HardState{Term: &s.term, Vote: &s.vote, Commit: &s.commit}
}

// FirstIndex returns the index after the truncation point.
func (g *Group) FirstIndex() (uint64, error) {
	g.log.mu.RLock()
	defer g.log.mu.RUnlock()
	return g.base.index + 1, nil
}

// LastIndex returns the index of the last entry, or of the truncation point if
// there is none.
func (g *Group) LastIndex() (uint64, error) {
	g.log.mu.RLock()
	defer g.log.mu.RUnlock()
	return g.last(), nil
}

// Term returns the term of entry i, which may be the truncation point.
func (g *Group) Term(i uint64) (uint64, error) {
	g.log.mu.RLock()
	defer g.log.mu.RUnlock()
	return g.term(i)
}

// Entries returns the entries in [lo, hi) that fit in maxSize bytes, but at
// least one. The slice is the caller's; the entries must not be modified.
func (g *Group) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	g.log.filesMu.RLock()
	defer g.log.filesMu.RUnlock()
	if g.log.closed {
		return nil, ErrClosed
	}
	entries, evicted, err := g.lookUp(lo, hi, maxSize)
	if err != nil {
		return nil, err
	}
	for i, s := range evicted {
		if entries[i], err = s.segment.readEntry(s.offset, s.size); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// lookUp returns the result of Entries as far as it is cached, and the slots
// of the rest. Those come first, because the cache evicts in log order.
func (g *Group) lookUp(lo, hi, maxSize uint64) (entries []*raftpb.Entry, evicted []slot, err error) {
	g.log.mu.RLock()
	defer g.log.mu.RUnlock()
	if lo <= g.base.index {
		return nil, nil, raft.ErrCompacted
	}
	if lo > hi || hi > g.last()+1 || len(g.slots) == 0 {
		return nil, nil, raft.ErrUnavailable
	}
	slots := g.slots[lo-g.base.index-1 : hi-g.base.index-1]
	var total uint64
	for i := range slots {
		if total += uint64(slots[i].size); total > maxSize && i > 0 {
			slots = slots[:i]
			break
		}
	}
	entries = make([]*raftpb.Entry, len(slots))
	n := len(slots)
	for ; n > 0 && slots[n-1].cached != nil; n-- {
		entries[n-1] = slots[n-1].cached
	}
	return entries, slices.Clone(slots[:n]), nil
}

func (g *Group) last() uint64 {
	return g.base.index + uint64(len(g.slots))
}

// slot returns the slot of entry i, or nil if the log does not hold it.
func (g *Group) slot(i uint64) *slot {
	if i <= g.base.index || i > g.last() {
		return nil
	}
	return &g.slots[i-g.base.index-1]
}

func (g *Group) term(i uint64) (uint64, error) {
	switch {
	case i < g.base.index:
		return 0, raft.ErrCompacted
	case i == g.base.index:
		return g.base.term, nil
	case i > g.last():
		return 0, raft.ErrUnavailable
	default:
		return g.slot(i).term, nil
	}
}

// setBounds moves the truncation point forward to base, and the end to last.
func (g *Group) setBounds(base entryID, last uint64) {
	if n := min(base.index, g.last()) - g.base.index; n > 0 {
		// Copy, so that an idle group does not hold on to its longest log.
		g.slots = append([]slot(nil), g.slots[n:]...)
	}
	g.base = base
	g.setLast(last)
}

// setLast cuts the log after last or, when recovery meets a checkpoint of
// entries in deleted segments, pads it with empty slots.
func (g *Group) setLast(last uint64) {
	if last > g.last() {
		g.slots = append(g.slots, make([]slot, last-g.last())...)
		return
	}
	n := last - g.base.index
	clear(g.slots[n:])
	g.slots = g.slots[:n]
}
