// Package peerpb is what nodes say to each other and keep on disk. It is not a
// public API.
package peerpb

import (
	"bytes"
	"slices"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Reads reports whether the request's answer may be large.
func (r *RangeRequest) Reads() bool { return r.Read != nil && r.Read.Kind <= Read_CHANGES }

// Span returns the range's bounds.
func (d *Descriptor) Span() *kvpb.Span { return &kvpb.Span{Start: d.Start, End: d.End} }

// Span returns the keys that the read covers.
func (r *Read) Span() *kvpb.Span {
	if r.Kind == Read_GET {
		return kvpb.Point(r.Start)
	}
	return &kvpb.Span{Start: r.Start, End: r.End}
}

// Prepares reports whether the command is a share of an attempt.
func (c *Command) Prepares() bool { return c.Attempt != nil && c.Kind <= Command_COMMIT }

// AddsData reports whether the command may store a value.
func (c *Command) AddsData() bool {
	return c.Kind == Command_PUT || c.Kind == Command_INCREMENT ||
		c.Kind == Command_COMMIT && slices.ContainsFunc(c.Versions, func(v *kvpb.Version) bool { return !v.Deleted })
}

// SameRequest reports whether both commands answer to one request's record.
func (c *Command) SameRequest(o *Command) bool {
	return len(c.Record) > 0 && c.Lane == o.Lane && c.Sequence == o.Sequence && bytes.Equal(c.Record, o.Record)
}

// Footprint is the keys that a command depends on, and those that it may change.
type Footprint struct{ Reads, Writes kvpb.Spans }

// Footprint returns the command's, which is empty for one that takes no turn at keys.
func (c *Command) Footprint() Footprint {
	switch c.Kind {
	case Command_PUT, Command_DELETE, Command_INCREMENT, Command_LOCK, Command_UNLOCK:
		return Footprint{Writes: kvpb.Spans{kvpb.Point(c.Key)}}
	case Command_DELETE_SPAN:
		return Footprint{Writes: kvpb.Union([]*kvpb.Span{{Start: c.Key, End: c.End}})}
	case Command_COMMIT:
		var checked, written []*kvpb.Span
		for _, condition := range c.Conditions {
			checked = append(checked, kvpb.Point(condition.Key))
		}
		for _, v := range c.Versions {
			written = append(written, kvpb.Point(v.Key))
		}
		if c.System && c.Fence != nil {
			checked = append(checked, kvpb.Point(c.Key))
		}
		return Footprint{kvpb.Union(c.Reads, checked), kvpb.Union(written)}
	}
	return Footprint{}
}

// Conflicts reports whether either writes a key that the other has.
func (f Footprint) Conflicts(o Footprint) bool {
	return f.Writes.Overlaps(o.Writes) || f.Writes.Overlaps(o.Reads) || f.Reads.Overlaps(o.Writes)
}

// Within reports whether all the keys that a command names are in a span.
func (c *Command) Within(s *kvpb.Span) bool {
	if c.Kind == Command_DELETE_SPAN {
		return c.Stepwise || s.Covers(&kvpb.Span{Start: c.Key, End: c.End})
	}
	for _, v := range c.Versions {
		if !s.Holds(v.Key) {
			return false
		}
	}
	for _, condition := range c.Conditions {
		if !s.Holds(condition.Key) {
			return false
		}
	}
	return s.Holds(c.Key) && (len(c.Reads) == 0 || s.Covers(kvpb.Spans(c.Reads).Hull()))
}

// WellFormed reports whether the command has the parts that its kind needs.
func (c *Command) WellFormed() bool {
	switch c.Kind {
	case Command_INQUIRE, Command_RESOLVE:
		return c.Attempt != nil && (c.Kind == Command_INQUIRE || c.Outcome != nil)
	case Command_REFUSE:
		return c.Outcome.GetError() != nil && c.Lane < kvpb.Lanes
	}
	return c.Lane < kvpb.Lanes && (c.Fence == nil || c.Fence.Token != 0) && (!c.Prepares() || c.Attempt.Share != nil)
}

// Settles reports whether a command ends a transaction's locks. Refusing it for load would
// only keep others waiting.
func (c *Command) Settles() bool { return c.Kind == Command_RESOLVE || c.Kind == Command_INQUIRE }
