package raftlog

import (
	"errors"
	"maps"
	"slices"
	"sort"
)

// Oldest returns, for each group with live entries in the oldest segment, the
// highest index among them. It returns nil if that segment is the active one,
// and an empty map if nothing in it is live.
//
// Until the next DropOldest these indexes can only fall, so a check that they
// are durably applied stays true.
func (l *Log) Oldest() map[uint64]uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.segments) == 1 {
		return nil
	}
	highest := make(map[uint64]uint64)
	for id, g := range l.groups {
		n := sort.Search(len(g.slots), func(i int) bool { return g.slots[i].segment != l.segments[0] })
		if n > 0 {
			highest[id] = g.base.index + uint64(n)
		}
	}
	return highest
}

// DropOldest durably truncates each group's log through its index in
// [Log.Oldest], which the caller has checked to be durably applied, and deletes
// the oldest segment. It does nothing if that is the active one.
func (l *Log) DropOldest() error {
	l.dropMu.Lock()
	defer l.dropMu.Unlock()
	s, err := l.detachOldest()
	if s == nil {
		return err
	}
	// Deleting a large file is slow, so appends go on meanwhile.
	if err := l.remove(s); err != nil {
		// Deleting a later segment now could leave a gap.
		l.writeMu.Lock()
		defer l.writeMu.Unlock()
		return l.poison(err)
	}
	return nil
}

// detachOldest truncates the logs, and returns the segment that is now unused.
func (l *Log) detachOldest() (*segment, error) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	highest := l.Oldest()
	if l.failure != nil || highest == nil {
		return nil, l.failure
	}
	var records []record
	for _, id := range slices.Sorted(maps.Keys(highest)) {
		g, index := l.Group(id), highest[id]
		state := g.state
		state.commit = max(state.commit, index) // Raft refuses one below the log
		records = append(records, stateRecord(id, state), boundsRecord(id, entryID{index, g.slot(index).term}, g.last()))
	}
	if err := l.commit(records, len(records) > 0); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.segments[0]
	l.segments = slices.Delete(l.segments, 0, 1)
	l.size.Add(-s.end)
	return s, nil
}

func (l *Log) remove(s *segment) error {
	l.filesMu.Lock()
	err := s.file.Close()
	l.filesMu.Unlock()
	return errors.Join(err, l.dir.fs.Remove(s.path), l.dir.sync())
}
