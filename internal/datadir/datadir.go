// Package datadir keeps the two small files of a data directory:
//
//	NODE   the node's identity and its copy of the cluster's record
//	MARK   the clock's high-water mark
//	data/  Pebble, and log/, the Raft log: both belong to the replica package
//
// Each holds a payload followed by its CRC-32, big-endian.
package datadir

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Format is the version of data directories that this code writes, and the
// newest that it opens.
const Format = 1

const (
	nodeFile = "NODE"
	markFile = "MARK"
	lockFile = "LOCK"
	newFile  = "NODE.new"
)

// Dir is an open, locked data directory.
type Dir struct {
	fs   vfs.FS
	path string
	lock io.Closer
	mark vfs.File

	mu       sync.Mutex // held to change identity
	identity atomic.Pointer[peerpb.Identity]
}

// Open opens a data directory, or makes one where there is nothing. It counts a boot.
func Open(fs vfs.FS, path string) (_ *Dir, err error) {
	d := &Dir{fs: fs, path: path}
	// Only its owner may look: it holds users' data and the cluster's keys.
	if err := fs.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if d.lock, err = fs.Lock(d.join(lockFile)); err != nil {
		return nil, fmt.Errorf("cannot lock the data directory %s (is another node using it?): %w", path, err)
	}
	if err := d.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.Close())
	}
	return d, nil
}

func (d *Dir) load() error {
	identity, err := d.readIdentity()
	fresh := errors.Is(err, os.ErrNotExist)
	if fresh {
		identity, err = &peerpb.Identity{Format: Format, Uid: rand.Text()}, d.checkUnused()
	}
	if err != nil {
		return err
	}
	if d.mark, err = d.fs.OpenReadWrite(d.join(markFile), vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	if fresh {
		if err := errors.Join(d.Store(0), d.syncDir(d.fs.PathDir(d.path))); err != nil {
			return err
		}
	}
	d.identity.Store(identity)
	return d.Update(func(id *peerpb.Identity) error {
		id.Boot++
		return nil
	})
}

func (d *Dir) readIdentity() (*peerpb.Identity, error) {
	file, err := d.fs.Open(d.join(nodeFile))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	identity := new(peerpb.Identity)
	if payload, ok := unseal(data); !ok || identity.UnmarshalVT(payload) != nil || identity.Uid == "" {
		return nil, disk.Corrupt(d.join(nodeFile), errors.New("it does not match its checksum"))
	}
	if identity.Format > Format {
		return nil, fmt.Errorf("it has format %d, and this version knows only up to %d: use a newer kvnode", identity.Format, Format)
	}
	return identity, nil
}

// checkUnused refuses to give a new identity to an old node's data.
func (d *Dir) checkUnused() error {
	names, err := d.fs.List(d.path)
	if slices.Contains(names, "data") || slices.Contains(names, "log") {
		return fmt.Errorf("it holds data/ or log/ but no %s file: use an empty directory", nodeFile)
	}
	return err
}

// Identity returns the current identity, which must not be modified.
func (d *Dir) Identity() *peerpb.Identity { return d.identity.Load() }

// Update changes a copy of the identity and, unless change fails, makes it
// durable and then current.
func (d *Dir) Update(change func(*peerpb.Identity) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	identity := proto.CloneOf(d.Identity())
	if err := change(identity); err != nil {
		return err
	}
	payload, err := identity.MarshalVT()
	if err != nil {
		return err
	}
	file, err := d.fs.Create(d.join(newFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(seal(payload))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := errors.Join(d.fs.Rename(d.join(newFile), d.join(nodeFile)), d.syncDir(d.path)); err != nil {
		return err
	}
	d.identity.Store(identity)
	return nil
}

// Close unlocks the directory.
func (d *Dir) Close() (err error) {
	if d.mark != nil {
		err = d.mark.Close()
	}
	return errors.Join(err, d.lock.Close())
}

func (d *Dir) join(name string) string { return d.fs.PathJoin(d.path, name) }

func (d *Dir) syncDir(path string) error {
	dir, err := d.fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func seal(payload []byte) []byte {
	return binary.BigEndian.AppendUint32(payload, crc32.ChecksumIEEE(payload))
}

func unseal(data []byte) (payload []byte, ok bool) {
	n := len(data) - crc32.Size
	if n <= 0 {
		return nil, false
	}
	return data[:n], binary.BigEndian.Uint32(data[n:]) == crc32.ChecksumIEEE(data[:n])
}
