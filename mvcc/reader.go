package mvcc

import (
	"bytes"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
)

// maxSteps is how many versions of one key are stepped over before seeking. A
// seek costs about as much as this many steps.
const maxSteps = 8

// Reader reads one state of a database or an indexed batch: writes made after
// [NewReader] are never seen. It serves any number of calls, in any spaces, but
// one at a time, so a visit function must not call back into it.
//
// It holds a single Pebble iterator, which pins memtables and files. Share a
// Reader across a batch of reads, then close it.
type Reader struct {
	it *pebble.Iterator
	// prefix is the unversioned engine key of the key being read.
	prefix []byte
	// onKey says whether the iterator is on a version of that key.
	onKey bool
	// scratch holds an upper bound, or a value that the iterator has left.
	scratch []byte
	// buf backs prefix until a key outgrows it.
	buf [64]byte
}

// NewReader returns a Reader of the present state of r.
func NewReader(r pebble.Reader) (*Reader, error) {
	it, err := r.NewIter(iterOptions())
	if err != nil {
		return nil, fmt.Errorf("mvcc: open iterator: %w", err)
	}
	reader := &Reader{it: it}
	reader.prefix = reader.buf[:0]
	return reader, nil
}

// Most data is in L6, and reads of missing keys are common.
func iterOptions() *pebble.IterOptions { return &pebble.IterOptions{UseL6Filters: true} }

// Refresh lets the Reader of a batch see what has been added to that since.
func (r *Reader) Refresh() { r.it.SetOptions(iterOptions()) }

// Close releases the iterator.
func (r *Reader) Close() error {
	return r.it.Close()
}

// Get returns the version of key that the view sees. It reports false if there
// is none, or if that version is a tombstone.
func (r *Reader) Get(s Space, key []byte, v View) (Version, bool, error) {
	r.seekPoint(s, key, v.ceiling())
	var ver Version
	if live, err := r.resolve(v, &ver); !live {
		return Version{}, false, err
	}
	return ver, true, nil
}

// At returns the version of key at exactly ts, even if it is a tombstone.
func (r *Reader) At(s Space, key []byte, ts hlc.Timestamp) (Version, bool, error) {
	if r.seekPoint(s, key, ts); !r.onKey || r.timestamp() != ts {
		return Version{}, false, r.it.Error()
	}
	var ver Version
	if err := r.load(&ver); err != nil {
		return Version{}, false, err
	}
	return ver, true, nil
}

// seekPoint moves to the newest version of key at or below ts, consulting the
// bloom filters. The iterator cannot go on to another key from there.
func (r *Reader) seekPoint(s Space, key []byte, ts hlc.Timestamp) {
	r.it.SetBounds(nil, nil)
	r.prefix = AppendKey(r.prefix[:0], s, key)
	r.onKey = r.it.SeekPrefixGE(r.versionKey(ts))
}

// versionKey returns the engine key of the current key at ts, in the spare
// capacity of r.prefix.
func (r *Reader) versionKey(ts hlc.Timestamp) []byte {
	key := appendSuffix(r.prefix, ts)
	r.prefix = key[:len(r.prefix)]
	return key
}

// enterKey makes the key under the iterator the current one.
func (r *Reader) enterKey() error {
	key := r.it.Key()
	n := split(key)
	if n == len(key) {
		return fmt.Errorf("mvcc: unversioned record %q in a space of versions", key)
	}
	r.prefix, r.onKey = append(r.prefix[:0], key[:n]...), true
	return nil
}

// moved takes the result of moving the iterator, and keeps onKey true to it.
func (r *Reader) moved(valid bool) {
	r.onKey = false
	if valid {
		key, n := r.it.Key(), len(r.prefix)
		r.onKey = len(key) == n+suffixLen && split(key) == n && bytes.Equal(key[:n], r.prefix)
	}
}

// leaveKey moves forward to the next key, unless the iterator is there already.
func (r *Reader) leaveKey() {
	// Most keys have one version, and a plain step is cheaper.
	if r.onKey {
		r.moved(r.it.Next())
	}
	if r.onKey {
		r.moved(r.it.NextPrefix())
	}
}

// ownedKey copies the current user key. The copy is never nil.
func (r *Reader) ownedKey() []byte {
	return append([]byte{}, userKey(r.prefix)...)
}

// timestamp returns that of the version under the iterator.
func (r *Reader) timestamp() hlc.Timestamp {
	return timestampOf(r.it.Key())
}

// skipAbove moves from a version of the current key to its newest version at
// or below ts, or to the next key if it has none.
func (r *Reader) skipAbove(ts hlc.Timestamp) {
	for steps := 0; r.onKey && r.timestamp() > ts; steps++ {
		if steps < maxSteps {
			r.moved(r.it.Next())
		} else {
			r.moved(r.it.SeekGE(r.versionKey(ts)))
		}
	}
}

// load decodes the version under the iterator, which is of the current key.
func (r *Reader) load(ver *Version) error {
	stored, err := r.it.ValueAndErr()
	if err != nil {
		return err
	}
	ver.Key, ver.Timestamp = userKey(r.prefix), r.timestamp()
	return ver.decodeValue(stored)
}

// resolve moves forward to the version of the current key that decides the
// read, and loads it into ver. If there is none it ends up past the key.
//
// Hidden versions below the ceiling have to be read one by one, since only
// their headers tell that they are hidden. They are just those within the
// uncertainty interval, and backfills that are newer than the read.
func (r *Reader) resolve(v View, ver *Version) (live bool, err error) {
	for ; r.onKey; r.moved(r.it.Next()) {
		if err := r.load(ver); err != nil {
			return false, err
		}
		if vis := v.judge(ver); vis != hidden {
			return v.result(ver, vis)
		}
	}
	return false, r.it.Error()
}
