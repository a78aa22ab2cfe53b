package state

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Place is a point in a key space, which exactly one range holds.
type Place struct {
	Space mvcc.Space
	Key   []byte
	// Before means the point just before Key, where a reverse scan begins. With an
	// empty Key that is the end of the space.
	Before bool
}

// PlaceOf returns where a read begins.
func PlaceOf(space mvcc.Space, read *peerpb.Read) Place {
	if read.Reverse {
		return Place{Space: space, Key: read.End, Before: true}
	}
	return Place{Space: space, Key: read.Start}
}

// In reports whether a range holds the place.
func (p Place) In(d *peerpb.Descriptor) bool { return p.compare(d) == 0 }

// Overlap reports whether two ranges share a key.
func Overlap(a, b *peerpb.Descriptor) bool { return a.Space == b.Space && a.Span().Overlaps(b.Span()) }

// compare returns 0 if the range holds the place, and otherwise the side of the
// place that the range is on.
func (p Place) compare(d *peerpb.Descriptor) int {
	if c := cmp.Compare(mvcc.Space(d.Space), p.Space); c != 0 {
		return c
	}
	switch last := p.Before && len(p.Key) == 0; {
	case last && len(d.End) == 0, p.Before && !last && bytes.Equal(d.End, p.Key):
		return 0
	case last:
		return -1
	case p.Before && bytes.Equal(d.Start, p.Key):
		return 1
	case kvpb.Holds(d.Start, d.End, p.Key):
		return 0
	}
	return bytes.Compare(d.Start, p.Key)
}

// CompareRanges orders ranges by space, then by start key.
func CompareRanges(a, b *peerpb.Descriptor) int {
	return cmp.Or(cmp.Compare(a.Space, b.Space), bytes.Compare(a.Start, b.Start))
}

// Find returns the element whose range holds a place, from a list in the order
// of [CompareRanges].
func Find[T any](sorted []T, rangeOf func(T) *peerpb.Descriptor, p Place) (found T, ok bool) {
	i, ok := slices.BinarySearchFunc(sorted, p, func(t T, p Place) int { return p.compare(rangeOf(t)) })
	if ok {
		found = sorted[i]
	}
	return found, ok
}

// Touching returns the elements whose ranges share a key with a span, from a list
// in the order of [CompareRanges].
func Touching[T any](sorted []T, rangeOf func(T) *peerpb.Descriptor, space mvcc.Space, span *kvpb.Span) []T {
	first, _ := slices.BinarySearchFunc(sorted, Place{Space: space, Key: span.GetStart()}, func(t T, p Place) int { return p.compare(rangeOf(t)) })
	n := slices.IndexFunc(sorted[first:], func(t T) bool {
		d := rangeOf(t)
		return mvcc.Space(d.Space) != space || !d.Span().Overlaps(span)
	})
	if n < 0 {
		return sorted[first:]
	}
	return sorted[first : first+n]
}

// Complete reports whether ranges, in order, leave no key of any space out.
func Complete(ranges []*peerpb.RangeInfo) bool {
	for _, space := range []mvcc.Space{SystemSpace, UserSpace} {
		for next, more := []byte(nil), true; more; more = len(next) > 0 {
			info, ok := Find(ranges, (*peerpb.RangeInfo).GetRange, Place{Space: space, Key: next})
			if !ok {
				return false
			}
			next = info.Range.End
		}
	}
	return true
}
