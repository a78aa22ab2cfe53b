package state

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
)

// Marker points, in order of time, at an event that no version's timestamp gives away:
// an expiry, or the making of a backfill.
//
//	key     time (8) | 1 for an expiry | the version's timestamp (8) | its key
//	value   the event's size, as a uvarint
//
// Markers belong to the node, not to a range, so a split moves none. They are made from
// versions, and count only where the version bears them out.
type Marker struct {
	Time, Version hlc.Timestamp
	Expiry        bool
	Key           []byte
	Bytes         int
	write         *Write // only for one that stands for a recent write
}

func (m Marker) engineKey() []byte {
	key := append(binary.BigEndian.AppendUint64(nil, uint64(m.Time)), 0)
	if m.Expiry {
		key[8] = 1
	}
	return mvcc.AppendKey(nil, markerSpace, append(binary.BigEndian.AppendUint64(key, uint64(m.Version)), m.Key...))
}

// Mark adds a version's markers, if it needs any, to a batch.
func Mark(b *pebble.Batch, v mvcc.Version) (err error) {
	set := func(m Marker, bytes int) {
		m.Version, m.Key = v.Timestamp, v.Key
		err = errors.Join(err, b.Set(m.engineKey(), binary.AppendUvarint(nil, uint64(bytes)), nil))
	}
	if v.Backfill {
		set(Marker{Time: v.Local}, len(v.Key)+len(v.Value))
	}
	if v.Expires > v.Birth() {
		set(Marker{Time: v.Expires, Expiry: true}, len(v.Key))
	}
	return err
}

// Markers visits those in (from, to], and lends their keys, until visit returns false.
func (e *Engine) Markers(from, to hlc.Timestamp, visit func(Marker) bool) error {
	return markers(e.DB, Marker{Time: from + 1}, to, visit)
}

func markers(r pebble.Reader, first Marker, to hlc.Timestamp, visit func(Marker) bool) error {
	if first.Time > to {
		return nil
	}
	return each(r, Bounds{first.engineKey(), Marker{Time: to + 1}.engineKey()}, func(key, value []byte) error {
		key = mvcc.KeyOf(key)
		size, _ := binary.Uvarint(value)
		if !visit(Marker{
			Time: hlc.Timestamp(binary.BigEndian.Uint64(key)), Expiry: key[8] == 1, Version: hlc.Timestamp(binary.BigEndian.Uint64(key[9:])), Key: key[17:], Bytes: int(size),
		}) {
			return errEnough
		}
		return nil
	})
}

// PruneMarkers deletes, of a number of markers from first on and up to a time, those
// whose version is gone or that are at or below their key's threshold. It returns the
// marker to go on with, or nil.
func (e *Engine) PruneMarkers(first Marker, to hlc.Timestamp, threshold func(key []byte) hlc.Timestamp) (next *Marker, _ error) {
	view := e.DB.NewSnapshot() // or a new marker might seem to have no version
	data, err := mvcc.NewReader(view)
	if err != nil {
		return nil, errors.Join(err, view.Close())
	}
	b, left := e.DB.NewBatch(), 4096
	var failure error
	err = markers(view, first, to, func(m Marker) bool {
		if left--; left < 0 {
			m.Key, next = bytes.Clone(m.Key), &m
			return false
		}
		needed := m.Time > threshold(m.Key)
		if needed {
			_, needed, failure = data.At(UserSpace, m.Key, m.Version)
		}
		if !needed && failure == nil {
			failure = b.Delete(m.engineKey(), nil)
		}
		return failure == nil
	})
	return next, errors.Join(err, failure, data.Close(), view.Close(), e.Commit(b))
}
