package replica

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/raftlog"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func contentsOf(fs vfs.FS, path string) []byte {
	file := must(fs.Open(path))
	data, err := io.ReadAll(file)
	return must(data, errors.Join(err, file.Close()))
}

func overwrite(fs vfs.FS, path string, data []byte) {
	file := must(fs.Create(path, vfs.WriteCategoryUnspecified))
	must(file.Write(slices.Clone(data))) // a vfs.File may change what it is given
	must(0, file.Close())
}

func TestAManifestMayBeTornButNotDamaged(t *testing.T) {
	fs := vfs.NewMem()
	db := must(pebble.Open("data", &pebble.Options{FS: fs, DisableAutomaticCompactions: true}))
	path, last := must(pebble.Peek("data", fs)).ManifestFilename, 0
	for range 3 {
		last = len(contentsOf(fs, path))
		must(0, errors.Join(db.Set([]byte("k"), nil, nil), db.Flush()))
	}
	must(0, db.Close())
	sound := contentsOf(fs, path)
	for at := range sound {
		damaged := slices.Clone(sound)
		damaged[at] ^= 0x10
		overwrite(fs, path, damaged)
		if err := checkManifest(fs, "data"); errors.Is(err, disk.ErrCorrupt) != (at < last) {
			t.Errorf("with byte %d damaged, and the last record at %d: %v", at, last, err)
		}
		if overwrite(fs, path, sound[:at]); at >= last && checkManifest(fs, "data") != nil {
			t.Errorf("a last record that was torn at byte %d is refused", at)
		}
	}
}

// Raft reads old entries for a follower that lags, long after the log was opened and checked.
func TestALogEntryThatRotsWhileTheNodeRunsStopsIt(t *testing.T) {
	fs := vfs.NewMem()
	s := &Store{log: must(raftlog.Open(fs, "log", 64<<20))}
	s.ctx, s.stop = context.WithCancelCause(t.Context())
	for index := uint64(1); index <= 3; index++ { // more than the log caches
		must(0, s.log.Append([]raftlog.Update{{Group: 1, Entries: []*raftpb.Entry{{Index: &index, Data: make([]byte, 3<<20)}}}}))
	}
	const path = "log/0000000000000001.log"
	file := must(fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified))
	must(file.WriteAt([]byte("rot"), 1<<20))

	// Raft would panic at an error.
	entries, err := storage{s.log.Group(1), &Replica{store: s}}.Entries(1, 2, 1)
	if cause := context.Cause(s.ctx); len(entries) > 0 || err != nil || !errors.Is(cause, disk.ErrCorrupt) || !strings.Contains(cause.Error(), path) {
		t.Errorf("Raft got %d entries and %v, and the store stopped with %v", len(entries), err, cause)
	}
	must(0, errors.Join(file.Close(), s.log.Close()))
}
