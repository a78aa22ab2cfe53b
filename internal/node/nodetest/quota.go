package nodetest

import (
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/node"
)

// Quota is the size of a node's disk. It lasts through restarts, but not through crashes.
type Quota struct {
	mu      sync.Mutex
	total   int64
	foreign int64              // taken by another program
	files   map[string]*extent // links share one
}

// extent is the bytes that a file has written or set aside.
type extent struct{ bytes int64 }

// StartWithQuotas is [Start] with a node for each size of disk.
func StartWithQuotas(t testing.TB, sizes ...int64) (*Cluster, []*Quota) {
	t.Helper()
	c, quotas := New(t), make([]*Quota, len(sizes))
	c.BeforeStart = func(i int, cfg *node.Config) { cfg.FS = quotas[i].Wrap(cfg.FS) }
	for i, size := range sizes {
		quotas[i] = NewQuota(size)
		c.Add()
	}
	c.AwaitFormed()
	return c, quotas
}

// NewQuota returns that of an empty disk.
func NewQuota(bytes int64) *Quota { return &Quota{total: bytes, files: map[string]*extent{}} }

// Wrap returns a file system whose writes fail with ENOSPC beyond the quota.
func (q *Quota) Wrap(fs vfs.FS) vfs.FS { return quotaFS{fs, q} }

// Leave has another program fill the disk until at most so much is free.
func (q *Quota) Leave(bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.foreign += max(0, q.free()-bytes)
}

// Release deletes the other program's files.
func (q *Quota) Release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.foreign = 0
}

func (q *Quota) free() int64 {
	free, counted := q.total-q.foreign, map[*extent]bool{}
	for _, e := range q.files {
		if !counted[e] {
			free, counted[e] = free-e.bytes, true
		}
	}
	return free
}

func (q *Quota) grow(e *extent, name string, to int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if to > e.bytes && to-e.bytes > q.free() {
		return &os.PathError{Op: "write", Path: name, Err: syscall.ENOSPC}
	}
	e.bytes = max(e.bytes, to)
	return nil
}

// after follows a change of names, unless that has failed.
func (q *Quota) after(err error, change func()) error {
	if err == nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		change()
	}
	return err
}

type quotaFS struct {
	vfs.FS
	q *Quota
}

func (fs quotaFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return fs.opened(name, file, fs.q.after(err, func() { delete(fs.q.files, name) }))
}

func (fs quotaFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.OpenReadWrite(name, category, options...)
	return fs.opened(name, file, err)
}

func (fs quotaFS) opened(name string, file vfs.File, err error) (vfs.File, error) {
	f := &quotaFile{File: file, q: fs.q, name: name}
	return f, fs.q.after(err, func() {
		if fs.q.files[name] == nil {
			fs.q.files[name] = new(extent)
		}
		f.extent = fs.q.files[name]
	})
}

func (fs quotaFS) Link(from, to string) error {
	return fs.q.after(fs.FS.Link(from, to), func() { fs.q.files[to] = fs.q.files[from] })
}

func (fs quotaFS) Rename(from, to string) error {
	return fs.q.after(fs.FS.Rename(from, to), func() {
		fs.q.files[to] = fs.q.files[from]
		delete(fs.q.files, from)
	})
}

func (fs quotaFS) Remove(name string) error {
	return fs.q.after(fs.FS.Remove(name), func() { delete(fs.q.files, name) })
}

func (fs quotaFS) RemoveAll(dir string) error {
	return fs.q.after(fs.FS.RemoveAll(dir), func() {
		maps.DeleteFunc(fs.q.files, func(name string, _ *extent) bool { return strings.HasPrefix(name, dir+"/") })
	})
}

func (fs quotaFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	fs.q.mu.Lock()
	defer fs.q.mu.Unlock()
	total, free := uint64(fs.q.total), uint64(fs.q.free())
	return vfs.DiskUsage{TotalBytes: total, AvailBytes: free, UsedBytes: total - free}, nil
}

type quotaFile struct {
	vfs.File
	q       *Quota
	name    string
	extent  *extent
	written int64 // where Write goes on
}

func (f *quotaFile) Write(p []byte) (int, error) {
	if err := f.q.grow(f.extent, f.name, f.written+int64(len(p))); err != nil {
		return 0, err
	}
	f.written += int64(len(p))
	return f.File.Write(p)
}

func (f *quotaFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.q.grow(f.extent, f.name, offset+int64(len(p))); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}

func (f *quotaFile) Preallocate(offset, length int64) error {
	return f.q.grow(f.extent, f.name, offset+length)
}
