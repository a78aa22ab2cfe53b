package kvpb

import (
	"bytes"
	"slices"
	"sort"
)

// After returns the first key that sorts after key.
func After(key []byte) []byte { return append(slices.Clip(key), 0) }

// Holds reports whether key is in [start, end). An empty end is open.
func Holds(start, end, key []byte) bool {
	return bytes.Compare(key, start) >= 0 && below(key, end)
}

func below(key, end []byte) bool { return len(end) == 0 || bytes.Compare(key, end) < 0 }

// endsBefore reports whether the end a is lower than the end b.
func endsBefore(a, b []byte) bool { return len(a) > 0 && below(a, b) }

// Point returns the span of one key.
func Point(key []byte) *Span { return &Span{Start: key, End: After(key)} }

// IsPoint reports whether [start, end) is the span of one key.
func IsPoint(start, end []byte) bool {
	return len(end) == len(start)+1 && end[len(start)] == 0 && bytes.HasPrefix(end, start)
}

// Holds reports whether key is in the span. The nil span holds every key.
func (s *Span) Holds(key []byte) bool { return Holds(s.GetStart(), s.GetEnd(), key) }

// Empty reports whether the span can hold no key.
func (s *Span) Empty() bool { return !below(s.GetStart(), s.GetEnd()) }

// Overlaps reports whether two spans that are not empty share a key.
func (s *Span) Overlaps(o *Span) bool {
	return below(s.GetStart(), o.GetEnd()) && below(o.GetStart(), s.GetEnd())
}

// Covers reports whether all of o is in s.
func (s *Span) Covers(o *Span) bool {
	return s.Holds(o.GetStart()) && !endsBefore(s.GetEnd(), o.GetEnd())
}

// Within returns the part of s that is in o.
func (s *Span) Within(o *Span) *Span {
	part := &Span{Start: s.GetStart(), End: s.GetEnd()}
	if bytes.Compare(o.GetStart(), part.Start) > 0 {
		part.Start = o.Start
	}
	if endsBefore(o.GetEnd(), part.End) {
		part.End = o.End
	}
	return part
}

// Spans is a set of keys: spans that are in order, disjoint and not empty.
type Spans []*Span

// Union returns the keys that are in any of the spans. It changes none of them.
func Union(lists ...[]*Span) Spans {
	spans := slices.DeleteFunc(slices.Concat(lists...), (*Span).Empty)
	slices.SortFunc(spans, func(a, b *Span) int { return bytes.Compare(a.GetStart(), b.GetStart()) })
	set := spans[:0]
	for _, s := range spans {
		switch last := len(set) - 1; {
		case last < 0 || endsBefore(set[last].GetEnd(), s.GetStart()) && len(s.GetStart()) > 0:
			set = append(set, s)
		case endsBefore(set[last].GetEnd(), s.GetEnd()):
			set[last] = &Span{Start: set[last].Start, End: s.GetEnd()}
		}
	}
	return set
}

// From returns the spans that hold key or come after it.
func (set Spans) From(key []byte) Spans {
	return set[sort.Search(len(set), func(i int) bool { return below(key, set[i].GetEnd()) }):]
}

// Touches reports whether the set shares a key with a span that is not empty.
func (set Spans) Touches(s *Span) bool {
	rest := set.From(s.GetStart())
	return len(rest) > 0 && rest[0].Overlaps(s)
}

// Overlaps reports whether two sets share a key.
func (set Spans) Overlaps(other Spans) bool {
	if len(set) < len(other) {
		set, other = other, set
	}
	return slices.ContainsFunc(other, set.Touches)
}

// Within returns the part of the set that is in s.
func (set Spans) Within(s *Span) (part Spans) {
	for _, span := range set.From(s.GetStart()) {
		if !span.Overlaps(s) {
			break
		}
		if !s.Covers(span) {
			span = span.Within(s)
		}
		part = append(part, span)
	}
	return part
}

// Hull returns the least span that covers a set, which must not be empty.
func (set Spans) Hull() *Span { return &Span{Start: set[0].GetStart(), End: set[len(set)-1].GetEnd()} }

// Coarsen returns the set or, if that has many spans, its hull.
func (set Spans) Coarsen() Spans {
	if len(set) > 64 {
		return Spans{set.Hull()}
	}
	return set
}
