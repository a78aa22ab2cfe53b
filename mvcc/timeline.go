package mvcc

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Each block and table records the interval of its keys' timestamps, under this name.
const timesProperty = "tidemark.times"

type timesMapper struct{}

func (timesMapper) MapPointKey(key sstable.InternalKey, _ []byte) (sstable.BlockInterval, error) {
	if split(key.UserKey) == len(key.UserKey) {
		return sstable.BlockInterval{}, nil
	}
	ts := uint64(min(timestampOf(key.UserKey), hlc.Max-1))
	return sstable.BlockInterval{Lower: ts, Upper: ts + 1}, nil
}

func (timesMapper) MapRangeKeys(sstable.Span) (sstable.BlockInterval, error) {
	return sstable.BlockInterval{}, nil
}

func collectTimes() pebble.BlockPropertyCollector {
	return sstable.NewBlockIntervalCollector(timesProperty, timesMapper{}, nil)
}

// Written visits the versions of a span whose timestamps are in (from, to], by key,
// and lends each one's key. It reads no values, nor any block that has none of those
// timestamps.
func Written(db pebble.Reader, s Space, span Span, from, to hlc.Timestamp, visit func(key []byte, ts hlc.Timestamp, bytes int)) error {
	filter := sstable.NewBlockIntervalFilter(timesProperty, uint64(from)+1, uint64(min(to, hlc.Max-1))+1, nil)
	it, err := db.NewIter(&pebble.IterOptions{PointKeyFilters: []pebble.BlockPropertyFilter{filter}})
	if err != nil {
		return err
	}
	r := &Reader{it: it}
	return errors.Join(r.eachKey(s, span, func() (bool, error) {
		for r.skipAbove(to); r.onKey && r.timestamp() > from; r.moved(r.it.Next()) {
			visit(userKey(r.prefix), r.timestamp(), r.size())
		}
		return true, nil
	}), r.Close())
}

// size returns the logical size of the version under the iterator.
func (r *Reader) size() int {
	value := r.it.LazyValue()
	return len(r.it.Key()) + value.Len()
}

// Garbage visits the versions of a span that no read at or above a threshold needs,
// and lends each one's key. They must be removed in that order: a deletion comes after
// all that it hides. Unless backfills is set, none may have been made above the
// threshold. It stops and resumes as [Reader.Scan] does.
func (r *Reader) Garbage(s Space, span Span, threshold hlc.Timestamp, backfills bool, visit func(key []byte, ts hlc.Timestamp, bytes int) bool) (resume []byte, err error) {
	examined := 0
	err = r.eachKey(s, span, func() (bool, error) {
		var deciding, older Version
		r.skipAbove(threshold)
		live, err := r.resolve(View{Timestamp: threshold, Current: true}, &deciding)
		more := !span.spent(examined)
		if examined++; err == nil && more && r.onKey {
			size, needed := r.size(), live
			for r.moved(r.it.Next()); more && r.onKey && err == nil; r.moved(r.it.Next()) {
				if backfills {
					err = r.load(&older)
				}
				if older.Birth() > threshold { // a watch has yet to be told of it
					needed = true
				} else if err == nil {
					more = visit(userKey(r.prefix), r.timestamp(), r.size())
				}
			}
			if more && !needed && err == nil && r.it.Error() == nil {
				more = visit(userKey(r.prefix), deciding.Timestamp, size)
			}
		}
		if !more {
			resume = r.ownedKey()
		}
		return more, err
	})
	return resume, err
}
