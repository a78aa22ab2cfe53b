package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/VictoriaMetrics/fastcache"
	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
)

const (
	// maxIdleReaders bounds the iterators that wait for reuse.
	maxIdleReaders = 16
	// maxCachedValue keeps one large value from evicting many small ones.
	maxCachedValue = 8 << 10
)

// Engine is Pebble with two shortcuts for reads. It reuses iterators while
// nothing changes, since opening one costs as much as a read. And it caches the
// newest version of keys that are read, so a get does not slow as history grows.
//
// Both are right once the change that outdates them has returned, so versions
// must be written only through Commit, or be followed by Replaced.
type Engine struct {
	DB *pebble.DB
	// newest maps an unversioned engine key to a timestamp, an expiry, then the value.
	newest  *fastcache.Cache
	entry   []byte                 // scratch for refresh
	written [1 << 16]hlc.Timestamp // see recent

	mu     sync.Mutex // guards the rest, and additions to newest
	epoch  uint64     // rises with each change
	idle   []*mvcc.Reader
	cached bool // newest may hold something
}

// NewEngine returns an engine whose cache holds about cacheBytes.
func NewEngine(db *pebble.DB, cacheBytes int64) *Engine {
	return &Engine{DB: db, newest: fastcache.New(int(cacheBytes))}
}

// Commit applies and closes a batch.
func (e *Engine) Commit(b *pebble.Batch) error {
	written := b.Reader() // now, since committing a large batch takes its contents away
	if err := b.Commit(pebble.NoSync); err != nil {
		return err
	}
	// In this order: a read from before the batch can no longer add to the cache,
	// and then what it did add is replaced.
	cached, err := e.nextEpoch()
	for cached && err == nil {
		var key, value []byte
		var kind pebble.InternalKeyKind
		// Collection removes a newest version only once its entry says that it has expired.
		if kind, key, value, cached, err = written.Next(); cached && kind == pebble.InternalKeyKindSet {
			e.refresh(key, value)
		}
	}
	return errors.Join(err, b.Close())
}

// refresh brings a key's entry in the cache, if it has one, up to a new engine value.
// What is read is often written and read again.
func (e *Engine) refresh(key, stored []byte) {
	name := key[:mvcc.Comparer.Split(key)]
	if len(name) == len(key) || !e.newest.Has(name) {
		return
	}
	if v, err := mvcc.Decode(key, stored); err == nil && cacheable(v) {
		e.entry = appendEntry(e.entry[:0], v)
		e.newest.Set(name, e.entry)
	} else {
		e.newest.Del(name)
	}
}

func cacheable(v mvcc.Version) bool {
	return !v.Deleted && !v.Backfill && len(v.Value) <= maxCachedValue
}

func appendEntry(entry []byte, v mvcc.Version) []byte {
	entry = binary.BigEndian.AppendUint64(slices.Grow(entry, 16+len(v.Value)), uint64(v.Timestamp))
	return append(binary.BigEndian.AppendUint64(entry, uint64(v.Expires)), v.Value...)
}

func parseEntry(entry []byte) mvcc.Version {
	return mvcc.Version{Timestamp: hlc.Timestamp(binary.BigEndian.Uint64(entry)), Expires: hlc.Timestamp(binary.BigEndian.Uint64(entry[8:])), Value: entry[16:]}
}

// plain reports whether a view sees a key's newest version, with nothing to be uncertain of.
func plain(newest mvcc.Version, view mvcc.View) bool {
	return !newest.Backfill && newest.Timestamp <= view.Timestamp && newest.LiveAt(max(view.Timestamp, min(view.Limit, cmp.Or(view.Observed, hlc.Max))))
}

// Replaced forgets everything. It must follow an ingest or the deletion of a span,
// and precede closing DB.
func (e *Engine) Replaced() error {
	_, err := e.nextEpoch()
	e.newest.Reset()
	return err
}

// Unpin closes the idle iterators, which hold on to files that compaction has replaced.
func (e *Engine) Unpin() error {
	_, err := e.nextEpoch()
	return err
}

func (e *Engine) nextEpoch() (cached bool, err error) {
	e.mu.Lock()
	e.epoch++
	idle, cached := e.idle, e.cached
	e.idle = nil
	e.mu.Unlock()
	for _, r := range idle {
		err = errors.Join(err, r.Close())
	}
	return cached, err
}

// withReader calls read with a reader that sees every change up to its epoch.
func (e *Engine) withReader(read func(data *mvcc.Reader, epoch uint64) error) (err error) {
	var r *mvcc.Reader
	e.mu.Lock()
	epoch := e.epoch
	if n := len(e.idle); n > 0 {
		r, e.idle = e.idle[n-1], e.idle[:n-1]
	}
	e.mu.Unlock()
	if r == nil {
		if r, err = mvcc.NewReader(e.DB); err != nil {
			return err
		}
	}
	err = read(r, epoch)

	e.mu.Lock()
	keep := err == nil && epoch == e.epoch && len(e.idle) < maxIdleReaders
	if keep {
		e.idle = append(e.idle, r)
	}
	e.mu.Unlock()
	if keep {
		return nil
	}
	return errors.Join(err, r.Close())
}

// get returns a key's timestamp, expiry and a copy of its value, or zeros if it has none.
func (e *Engine) get(space mvcc.Space, key []byte, view mvcc.View) (got mvcc.Version, err error) {
	name := mvcc.AppendKey(make([]byte, 0, 128), space, key)
	entry := e.newest.Get(nil, name)
	if entry != nil {
		if v := parseEntry(entry); plain(v, view) {
			return v, nil
		}
	}
	tryNewest := entry == nil && view.Current
	err = e.withReader(func(data *mvcc.Reader, epoch uint64) (err error) {
		var v mvcc.Version
		found, isNewest := false, false
		if tryNewest {
			v, found, err = data.Get(space, key, mvcc.Latest)
			isNewest = found && plain(v, view)
		}
		if err == nil && !isNewest {
			v, found, err = data.Get(space, key, view)
		}
		if !found {
			return err
		}
		if isNewest && cacheable(v) {
			entry := appendEntry(nil, v)
			got = parseEntry(entry)
			e.remember(name, entry, epoch)
		} else {
			got = mvcc.Version{Timestamp: v.Timestamp, Expires: v.Expires, Value: slices.Clone(v.Value)}
		}
		return nil
	})
	return got, err
}

func (e *Engine) remember(name, entry []byte, epoch uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if epoch == e.epoch {
		e.cached = true
		e.newest.Set(name, entry)
	}
}
