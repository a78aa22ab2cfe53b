package replica

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// fullGarbageRatio is the share of garbage in blob files that a full disk puts up with.
	fullGarbageRatio = 0.01
	// roomPause follows a flush or a compaction that found no room, since Pebble would
	// try again at once.
	roomPause = time.Second
)

func (s *Store) engineDir() string { return s.FS.PathJoin(s.Dir, "data") }

// openFiles opens the engine and the log. Either would start afresh if its files were
// gone, and the node would then break what it has promised.
func (s *Store) openFiles() error {
	logDir := s.FS.PathJoin(s.Dir, "log")
	logged, err := raftlog.Exists(s.FS, logDir)
	if err == nil && logged { // the engine is created first
		err = checkManifest(s.FS, s.engineDir())
	}
	// First, since what a snapshot has left may be the only room there is.
	if err = errors.Join(err, s.FS.RemoveAll(s.incomingDir())); err != nil {
		return err
	}
	if s.db, err = pebble.Open(s.engineDir(), s.engineOptions()); lacksTable(err) {
		return s.corrupt(s.engineDir(), err)
	} else if err != nil {
		return fmt.Errorf("opening the storage engine: %w", err)
	}
	s.engine = state.NewEngine(s.db, s.CacheBytes/2)
	if err = s.checkBlobFiles(); err == nil && !logged {
		var states map[uint64]*peerpb.RangeState
		if states, err = state.Load(s.db, false); len(states) > 0 {
			err = disk.Corrupt(logDir, errors.New("it has no segments"))
		}
	}
	if err == nil {
		s.log, err = raftlog.Open(s.FS, logDir, s.LogBytes/4)
	}
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

func (s *Store) engineOptions() *pebble.Options {
	o := s.options
	o.FS, o.DisableWAL, o.Logger = &engineFS{FS: s.FS, store: s}, true, libraryLog{s.Logger.With("from", "pebble")}
	o.EventListener = &pebble.EventListener{
		DataCorruption:  func(info pebble.DataCorruptionInfo) { s.stop(s.corrupt(info.Path, info.Details)) },
		BackgroundError: s.failedInBackground,
	}
	usual := o.Experimental.ValueSeparationPolicy()
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		policy := usual
		if s.Space.Full() {
			policy.TargetGarbageRatio = fullGarbageRatio
		}
		return policy
	}
	o.EnsureDefaults()
	return o
}

// failedInBackground stops the node for a flush or a compaction that Pebble would
// otherwise repeat for ever.
func (s *Store) failedInBackground(err error) {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case s.ctx.Err() != nil:
	case errors.Is(err, disk.ErrNoRoom):
		s.Logger.Debug("a flush or a compaction waits for room", "error", err)
	case pebble.IsCorruptionError(err), errno == syscall.ENOSPC, errno == syscall.EDQUOT, errno == syscall.EIO, errno == syscall.EROFS:
		s.stop(fmt.Errorf("flushing or compacting: %w", err))
	default:
		s.Logger.Error("a flush or a compaction failed", "error", err)
	}
}

// engineFS is Pebble's file system.
type engineFS struct {
	vfs.FS
	store *Store
	// failed is set from a write that found no room until the pause that follows it.
	failed struct{ flush, compaction atomic.Bool }
}

// Create keeps flushes and compactions from taking the disk's last bytes. Both can wait:
// what is not flushed is in the Raft log, and is served from memory.
func (fs *engineFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !strings.HasSuffix(name, ".sst") && !strings.HasSuffix(name, ".blob") {
		return fs.FS.Create(name, category)
	}
	work, failed := disk.Compaction, &fs.failed.compaction
	if category == "pebble-memtable-flush" {
		work, failed = disk.Flush, &fs.failed.flush
	}
	// Here, rather than at the failure, so that what was written is deleted meanwhile.
	if failed.Swap(false) {
		time.Sleep(roomPause) // also while the store stops, or Pebble would spin until it is closed
	}
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return notingFile{fs.store.Space.Sparing(file, work), failed}, nil
}

// notingFile notes that it found no room.
type notingFile struct {
	vfs.File
	failed *atomic.Bool
}

func (f notingFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	if errors.Is(err, disk.ErrNoRoom) {
		f.failed.Store(true)
	}
	return n, err
}

// Open checks a blob file first. Pebble panics at one that is missing or has a damaged footer.
func (fs *engineFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(name, ".blob") {
		if err := fs.checkBlob(name); pebble.IsCorruptionError(err) || errors.Is(err, os.ErrNotExist) {
			err = disk.Corrupt(name, errors.New(err.Error())) // a plain error, which Pebble only passes on
			fs.store.stop(err)
			return nil, err
		}
	}
	return fs.FS.Open(name, options...)
}

func (fs *engineFS) checkBlob(name string) error {
	file, err := fs.FS.Open(name)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err == nil {
		_, err = blob.NewFileReader(fs.store.ctx, readable, blob.FileReaderOptions{})
	}
	return errors.Join(err, file.Close())
}
