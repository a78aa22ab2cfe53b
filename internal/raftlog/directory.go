package raftlog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// directory is the log's directory, locked against other processes.
type directory struct {
	fs   vfs.FS
	path string
	lock io.Closer
}

func openDirectory(fs vfs.FS, path string) (*directory, error) {
	if err := makeDir(fs, path); err != nil {
		return nil, err
	}
	lock, err := fs.Lock(fs.PathJoin(path, "LOCK"))
	if err != nil {
		return nil, fmt.Errorf("lock %s, which another process may be using: %w", path, err)
	}
	return &directory{fs: fs, path: path, lock: lock}, nil
}

// makeDir durably creates a directory and its missing parents.
func makeDir(fs vfs.FS, path string) error {
	parent := fs.PathDir(fs.PathJoin(path))
	if _, err := fs.Stat(parent); errors.Is(err, os.ErrNotExist) && parent != path {
		if err := makeDir(fs, parent); err != nil {
			return err
		}
	}
	if err := fs.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return syncDir(fs, parent)
}

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d *directory) sync() error {
	return syncDir(d.fs, d.path)
}

func (d *directory) join(name string) string {
	return d.fs.PathJoin(d.path, name)
}

func segmentName(number uint64) string {
	return fmt.Sprintf("%016x.log", number)
}

func (d *directory) segmentPath(number uint64) string {
	return d.join(segmentName(number))
}

// segmentNumbers lists the segments, oldest first.
func (d *directory) segmentNumbers() ([]uint64, error) {
	names, err := d.fs.List(d.path)
	if err != nil {
		return nil, err
	}
	var numbers []uint64
	for _, name := range names {
		n, err := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 16, 64)
		if err == nil && name == segmentName(n) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// Exists reports whether a log has been created in dir.
func Exists(fs vfs.FS, dir string) (bool, error) {
	numbers, err := (&directory{fs: fs, path: dir}).segmentNumbers()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return len(numbers) > 0, err
}

func (d *directory) missing(number uint64) error {
	return fmt.Errorf("%w: %s is missing", ErrCorrupt, d.segmentPath(number))
}
