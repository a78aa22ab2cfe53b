package raftlog

import (
	"fmt"
	"maps"
	"slices"
)

const (
	// maxKeptFrame bounds the encoding buffer that is kept between writes.
	maxKeptFrame       = 4 << 20
	paddingsPerSegment = 256
)

// commit writes the records as one frame, if mustSync, and then shows them to
// readers. The caller holds writeMu.
func (l *Log) commit(records []record, mustSync bool) error {
	var frameAt int64
	if mustSync {
		var err error
		if frameAt, err = l.write(records); err != nil {
			return l.poison(err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range records {
		l.applyLocked(&records[i], l.active(), frameAt)
	}
	return nil
}

func (l *Log) poison(cause error) error {
	l.failure = fmt.Errorf("raft log failed: %w", cause)
	return l.failure
}

// write appends a frame to the active segment, and returns its offset there.
func (l *Log) write(records []record) (frameAt int64, err error) {
	if l.active().end >= l.segmentBytes {
		if err := l.rotate(); err != nil {
			return 0, err
		}
	}
	s := l.active()
	frameAt, s.padding = s.end, l.segmentBytes/paddingsPerSegment
	frame, err := s.writeFrame(l.frame, records)
	if err != nil {
		return 0, err
	}
	if cap(frame) <= maxKeptFrame {
		l.frame = frame
	}
	l.size.Add(s.end - frameAt)
	return frameAt, nil
}

// rotate starts the next segment, then seals the old one. After a crash between
// the two, recovery writes the seal.
func (l *Log) rotate() error {
	old := l.active()
	if err := l.startSegment(old.number + 1); err != nil {
		return err
	}
	return l.seal(old)
}

func (l *Log) startSegment(number uint64) error {
	s, err := createSegment(l.dir, number, l.checkpoint())
	if err != nil {
		return err
	}
	// Reserving the blocks makes syncs of large frames faster. Not every file
	// system can, and a full disk is reported by the write that meets it.
	_ = s.file.Preallocate(0, l.segmentBytes)
	l.size.Add(s.end)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, s)
	return nil
}

func (l *Log) seal(s *segment) error {
	before := s.end
	_, err := s.writeFrame(nil, []record{{kind: kindSeal}})
	l.size.Add(s.end - before)
	return err
}

// checkpoint returns the records that restore every group but for its entries.
func (l *Log) checkpoint() []record {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var records []record
	for _, id := range slices.Sorted(maps.Keys(l.groups)) {
		if g := l.groups[id]; g.state != (hardState{}) || g.last() > 0 {
			records = append(records, stateRecord(id, g.state), boundsRecord(id, g.base, g.last()))
		}
	}
	return records
}
