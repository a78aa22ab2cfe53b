package raftlog

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/iolock"
)

var (
	// ErrCorrupt means that data which had been synced is damaged or missing.
	ErrCorrupt = fmt.Errorf("raft log is %w", disk.ErrCorrupt)
	// ErrStateLost means that a state machine has gone back behind its log's truncation.
	ErrStateLost = errors.New("applied state was lost")
	// ErrClosed is returned by calls that need the disk after [Log.Close].
	ErrClosed = errors.New("raft log is closed")
)

// Log is the Raft log of every group on a node. It is safe for concurrent use.
//
// After a failed write or sync nothing is known about the end of the file, so
// every later Append, Align and DropOldest fails. What was synced before stays
// readable, which lets the node stop without Raft panicking.
type Log struct {
	dir          *directory
	segmentBytes int64
	size         atomic.Int64

	// The locks are taken in the order in which they appear.

	// dropMu makes segments disappear oldest first, and before Close.
	dropMu sync.Mutex

	// writeMu is held for the whole of a change, I/O included. Since nothing
	// else changes groups or segments, its holder reads them without mu.
	writeMu iolock.Mutex
	failure error
	records []record // scratch
	frame   []byte   // scratch
	drafts  map[uint64]draft

	// filesMu is shared while reading entries, and exclusive to close a file.
	filesMu sync.RWMutex
	closed  bool

	// mu guards what follows and the contents of each Group. It is never held
	// during I/O. The groups map always needs it, as readers add to it.
	mu       sync.RWMutex
	groups   map[uint64]*Group
	segments []*segment // oldest first; the last is the active one
	cache    cache
}

// Open recovers the log in dir, or creates it. A new segment is started when
// the active one has reached segmentBytes.
func Open(fs vfs.FS, dir string, segmentBytes int64) (*Log, error) {
	if segmentBytes <= 0 {
		return nil, fmt.Errorf("open raft log: segment size %d is not positive", segmentBytes)
	}
	d, err := openDirectory(fs, dir)
	if err != nil {
		return nil, fmt.Errorf("open raft log: %w", err)
	}
	l := &Log{
		dir:          d,
		segmentBytes: segmentBytes,
		drafts:       make(map[uint64]draft),
		groups:       make(map[uint64]*Group),
		cache:        cache{limit: cacheBytes},
	}
	if err := l.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("open raft log: %w", err), l.Close())
	}
	return l, nil
}

// Close waits for calls in progress and closes the files. It writes nothing:
// commit indexes that were only remembered are lost, as in a crash.
func (l *Log) Close() error {
	l.dropMu.Lock()
	defer l.dropMu.Unlock()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	if l.closed {
		return nil
	}
	l.closed, l.failure = true, ErrClosed
	var err error
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return errors.Join(err, l.dir.lock.Close())
}

// Size returns the number of bytes written to the segments on disk. The active
// one may also have reserved the rest of its segmentBytes.
func (l *Log) Size() int64 {
	return l.size.Load()
}

// Group returns the log of one Raft group, which is empty if it is unknown.
func (l *Log) Group(id uint64) *Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.groupLocked(id)
}

func (l *Log) groupLocked(id uint64) *Group {
	g := l.groups[id]
	if g == nil {
		g = &Group{log: l}
		l.groups[id] = g
	}
	return g
}

func (l *Log) active() *segment {
	return l.segments[len(l.segments)-1]
}

// applyLocked makes a record take effect. Its frame starts at frameAt in s.
func (l *Log) applyLocked(r *record, s *segment, frameAt int64) {
	switch r.kind {
	case kindState:
		l.groupLocked(r.group).state = r.state
	case kindBounds:
		l.groupLocked(r.group).setBounds(r.id, r.last)
	case kindEntry:
		g := l.groupLocked(r.group)
		g.setLast(r.id.index - 1)
		g.slots = append(g.slots, slot{term: r.id.term, segment: s, offset: frameAt + int64(r.offset), size: uint32(r.size)})
		if r.entry != nil {
			l.cache.add(g, r.id.index, r.entry)
		}
	}
}
