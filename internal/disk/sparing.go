package disk

import (
	"errors"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrNoRoom fails a write to a file that was made by [Space.Sparing].
var ErrNoRoom = errors.New("the rest of the disk is kept for the Raft log")

// Work is what a file is written for. It must leave free the reserve divided by its value.
type Work int64

// A compaction gives way first, since the Raft log can shrink only after a flush.
const (
	Compaction Work = 16
	Flush      Work = 32
)

// Sparing wraps a file that can be written again later, so that it never takes the
// disk's last bytes.
func (s *Space) Sparing(file vfs.File, work Work) vfs.File { return sparing{file, s, work} }

type sparing struct {
	vfs.File
	space *Space
	work  Work
}

func (f sparing) Write(p []byte) (int, error) {
	if s := f.space; s.Full() {
		if s.measure(); s.free.Load()-int64(len(p)) < s.reserve/int64(f.work) {
			s.ballast.drop()
			return 0, ErrNoRoom
		}
	}
	n, err := f.File.Write(p)
	if errors.Is(err, syscall.ENOSPC) {
		err = ErrNoRoom
	}
	return n, err
}
