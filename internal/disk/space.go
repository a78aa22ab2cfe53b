// Package disk watches the free space of a node's disk, and explains its failures.
//
// A node keeps a reserve free, for the work that makes room again: deletes,
// collection and compaction. As the free space shrinks:
//
//	below the reserve    the node is full: it admits no write that adds data
//	below half of it     it is exhausted: it takes no more data from other leaders
//	below a 16th of it   it gives up its ballast, and after that its compactions wait
//	below a 24th of it   it is spent: deletes and collection wait too
//	below a 32nd of it   so do flushes, which leaves the rest to the Raft log
package disk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/tidemark-kv/tidemark/internal/iolock"
)

const (
	// DefaultReserve holds the Raft log, the memtables and a few compactions. A small
	// disk gives a quarter of itself.
	DefaultReserve = 1 << 30
	spentShare     = 24
	// The free space is measured again before writes at fastestFill, in bytes a second,
	// could have used it up.
	fastestFill                 = 4 << 30
	shortestWatch, longestWatch = 10 * time.Millisecond, 250 * time.Millisecond
)

// Space is the free space of the disk that holds a data directory. The zero value, like
// that of a file system which cannot tell, always has room.
type Space struct {
	fs  vfs.FS
	dir string
	log *slog.Logger

	reserve int64 // set by Reserve, before the Space is shared
	free    atomic.Int64
	full    atomic.Bool

	mu      iolock.Mutex // held to measure
	ballast ballast
}

// NewSpace returns the space of a directory, which need not exist until Reserve.
func NewSpace(fs vfs.FS, dir string, log *slog.Logger) *Space {
	return &Space{fs: fs, dir: dir, log: log, ballast: ballast{fs: fs, path: fs.PathJoin(dir, "BALLAST"), log: log}}
}

// FS returns the file system for the node to use. A write that finds the disk filled to
// the last byte is tried again without the ballast.
func (s *Space) FS() vfs.FS { return vfs.OnDiskFull(s.fs, s.ballast.drop) }

// Reserve sets the reserve, to the default for 0, and returns it. It is 0 on a file
// system that cannot tell its free space.
func (s *Space) Reserve(bytes int64) (int64, error) {
	usage, err := s.fs.GetDiskUsage(s.dir)
	switch {
	case errors.Is(err, vfs.ErrUnsupported):
		return 0, nil
	case err != nil:
		return 0, fmt.Errorf("measuring the free space of %s: %w", s.dir, err)
	case usage.TotalBytes == 0:
		return 0, nil
	case bytes == 0:
		bytes = min(DefaultReserve, int64(usage.TotalBytes/4))
	}
	_, err = s.fs.Stat(s.ballast.path)
	s.ballast.laid.Store(err == nil)
	s.reserve = bytes
	s.measure()
	return bytes, nil
}

// Watch keeps measuring until ctx ends.
func (s *Space) Watch(ctx context.Context) {
	for s.reserve != 0 {
		toFill := time.Duration(min(s.free.Load(), fastestFill)) * time.Second / fastestFill
		select {
		case <-time.After(min(max(toFill, shortestWatch), longestWatch)):
			s.measure()
		case <-ctx.Done():
			return
		}
	}
}

func (s *Space) measure() {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage, err := s.fs.GetDiskUsage(s.dir)
	if err != nil {
		return // a disk that fails this fails writes too, which stops the node
	}
	free := int64(usage.AvailBytes)
	s.free.Store(free)
	// The gap keeps a node on the edge from changing its answer with each flush.
	resume := s.reserve + s.reserve/8
	if free < s.reserve && !s.full.Swap(true) {
		s.log.Warn("the disk is full", "free", size(free), "reserve", size(s.reserve))
	} else if free >= resume && s.full.Swap(false) {
		s.log.Info("the disk has room again", "free", size(free))
	}
	if weight := s.reserve / 8; free >= resume+weight {
		s.ballast.lay(weight)
	}
}

// Full reports whether the node is living on its reserve.
func (s *Space) Full() bool { return s.full.Load() }

// Exhausted reports whether it has used half of that.
func (s *Space) Exhausted() bool { return s.Full() && !s.CanGrow(0) }

// Spent reports whether it has no room left even for the work that makes room.
func (s *Space) Spent() bool {
	return s.Full() && s.free.Load() < s.reserve/spentShare && !s.ballast.laid.Load()
}

// CanGrow reports whether the node could keep that many more bytes without being exhausted.
func (s *Space) CanGrow(bytes int64) bool {
	return s.reserve == 0 || s.free.Load()-bytes >= s.reserve/2
}

// Scratch returns how many bytes may be written on the way to freeing more.
func (s *Space) Scratch() int64 { return max(0, s.free.Load()-s.reserve/int64(Compaction)) }

// String says how much is free, of a disk that is full.
func (s *Space) String() string {
	return fmt.Sprintf("the disk is full: %s is free, and the reserve is %s", size(s.free.Load()), size(s.reserve))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
