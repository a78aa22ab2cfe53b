package disk

import (
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ballast is an empty file with blocks set aside, which no other program can take. It
// lets a node run, and start, on a disk that one has filled. It goes only when a write of
// the node's own needs the room: any sooner, and the other program would get that too.
type ballast struct {
	fs   vfs.FS
	path string
	log  *slog.Logger
	laid atomic.Bool // or at least tried
}

func (b *ballast) lay(bytes int64) {
	if b.laid.Swap(true) {
		return
	}
	file, err := b.fs.OpenReadWrite(b.path, vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(file.Preallocate(0, bytes), file.Close())
	}
	if err != nil {
		b.log.Info("going without a ballast file", "error", err)
	}
}

func (b *ballast) drop() {
	if b.laid.Store(false); b.fs.Remove(b.path) == nil {
		b.log.Warn("deleted the ballast file, since the disk had no room left", "path", b.path)
	}
}
