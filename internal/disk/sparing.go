package disk

import (
	"errors"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrNoRoom fails a write to a file that was made by [Space.Sparing].
var ErrNoRoom = errors.New("the rest of the disk is kept for the Raft log")

// Sparing wraps a file that can be written again later, such as a compaction's, so that
// it never takes the disk's last bytes.
func (s *Space) Sparing(file vfs.File) vfs.File { return sparing{file, s} }

type sparing struct {
	vfs.File
	space *Space
}

func (f sparing) Write(p []byte) (int, error) {
	if s := f.space; s.Full() {
		if s.measure(); s.Scratch() < int64(len(p)) {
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
