package state

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const maxEventBytes = 8 << 20

// earliest keeps the earliest of the possible events that it is given, by whole
// timestamps, within a budget.
type earliest struct {
	// through is the timestamp up to which nothing has been left out.
	through hlc.Timestamp
	// end, unless nil, is the key from which on all is left out, since one timestamp
	// alone had more than a message can take.
	end           []byte
	trimAt        int
	budget, bytes int
	found         []Marker
}

func (e *earliest) add(m Marker) {
	if m.Time > e.through || !kvpb.Holds(nil, e.end, m.Key) {
		return
	}
	m.Key, m.Bytes = bytes.Clone(m.Key), m.Bytes+versionOverhead
	e.found = append(e.found, m)
	if e.bytes += m.Bytes; e.bytes > max(e.trimAt, 2*e.budget) {
		e.trim()
		e.trimAt = 2 * e.bytes // one timestamp may be over the budget
	}
}

func (e *earliest) trim() {
	slices.SortStableFunc(e.found, func(a, b Marker) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), bytes.Compare(a.Key, b.Key), cmp.Compare(a.Version, b.Version))
	})
	// A transaction that writes a key twice is told of twice.
	e.found = slices.CompactFunc(e.found, func(a, b Marker) bool { return a.Time == b.Time && a.Version == b.Version && bytes.Equal(a.Key, b.Key) })
	e.bytes = 0
	for _, m := range e.found {
		if e.bytes += m.Bytes; e.bytes > e.budget && m.Time > e.found[0].Time {
			e.through = m.Time - 1
		} else if e.bytes > max(e.budget, maxEventBytes) && !bytes.Equal(m.Key, e.found[0].Key) {
			e.through, e.end = m.Time, m.Key
		} else {
			continue
		}
		e.bytes -= m.Bytes
		e.found = slices.DeleteFunc(e.found, func(m Marker) bool { return m.Time > e.through || !kvpb.Holds(nil, e.end, m.Key) })
		return
	}
}

// Changes returns a range's events in a span and in (from, to], or in as much of that
// as fits a budget of bytes. All of that time must be final. recent, unless nil, holds
// at least the span's writes in it, and saves looking for them.
func (e *Engine) Changes(st *peerpb.RangeState, span *kvpb.Span, from, to hlc.Timestamp, budget int, recent []Write) (*peerpb.Page, error) {
	first := earliest{through: to, budget: budget}
	var err error
	if hlc.Timestamp(st.LastMarker) > from {
		err = e.Markers(from, to, func(m Marker) bool {
			if span.Holds(m.Key) {
				first.add(m)
			}
			return m.Time <= first.through
		})
	}
	// The last first, since that is the one to count of a key that a transaction wrote twice.
	for i := len(recent) - 1; i >= 0; i-- {
		w := &recent[i]
		if w.Birth > from && !w.Backfill && span.Holds(w.Key) {
			first.add(Marker{Time: w.Birth, Version: w.Birth, Key: w.Key, Bytes: w.Bytes, write: w})
		}
	}
	if recent == nil && hlc.Timestamp(st.LastWrite) > from && err == nil {
		err = mvcc.Written(e.DB, UserSpace, mvcc.Span{Start: span.Start, End: span.End}, from, first.through, func(key []byte, ts hlc.Timestamp, size int) {
			first.add(Marker{Time: ts, Version: ts, Key: key, Bytes: size})
		})
	}
	first.trim()
	page := &peerpb.Page{Timestamp: uint64(first.through), Partial: first.through < to}
	if first.end != nil {
		page.Next = &peerpb.Cursor{Key: first.end}
	}
	for ; len(first.found) > 0; first.found = first.found[1:] {
		w := first.found[0].write
		if w == nil || w.Value == nil || w.Deleted {
			break
		}
		page.Events = append(page.Events, &kvpb.Event{Key: w.Key, Value: w.Value, Timestamp: uint64(w.Birth), Expires: uint64(w.Expires)})
	}
	if err != nil || len(first.found) == 0 {
		return page, err
	}
	return page, e.withReader(func(data *mvcc.Reader, _ uint64) (err error) {
		for _, m := range first.found {
			if page.Events, err = appendEvents(page.Events, data, m); err != nil {
				return err
			}
		}
		return nil
	})
}

// appendEvents adds what happened, if anything, where a marker points.
func appendEvents(events []*kvpb.Event, data *mvcc.Reader, m Marker) ([]*kvpb.Event, error) {
	event := &kvpb.Event{Key: m.Key, Timestamp: uint64(m.Time)}
	if m.Expiry || m.Version != m.Time {
		current, found, err := data.Deciding(UserSpace, m.Key, m.Time)
		event.Superseded = !found || current.Timestamp != m.Version
		if err != nil || m.Expiry && (event.Superseded || current.Expires != m.Time) {
			return events, err
		}
	}
	if m.Expiry {
		event.Type = kvpb.Event_EXPIRE
		return append(events, event), nil
	}
	v, found, err := data.At(UserSpace, m.Key, m.Version)
	if !found || v.Birth() != m.Time {
		return events, err
	}
	if event.Value, event.Expires = bytes.Clone(v.Value), uint64(v.Expires); v.Deleted {
		event.Type = kvpb.Event_DELETE
	}
	if events = append(events, event); v.Backfill {
		event.BackfilledTo = uint64(v.Timestamp)
	}
	if !v.Deleted && !v.LiveAt(m.Time) && !event.Superseded { // a backfill of what has expired since
		events = append(events, &kvpb.Event{Type: kvpb.Event_EXPIRE, Key: m.Key, Timestamp: event.Timestamp})
	}
	return events, nil
}

// garbageBatch bounds the work that one COLLECT makes for the applier.
const garbageBatch = 2048

// Garbage returns a COLLECT of the next versions that are garbage at a threshold, from
// a key on, and the key to go on from, or nil.
func (e *Engine) Garbage(st *peerpb.RangeState, from []byte, threshold hlc.Timestamp) (cmd *peerpb.Command, resume []byte, err error) {
	d := st.Range
	cmd = &peerpb.Command{Kind: peerpb.Command_COLLECT, Key: d.Start}
	span := mvcc.Span{Start: from, End: d.End, MaxKeys: 4 * garbageBatch}
	err = e.withReader(func(data *mvcc.Reader, _ uint64) (err error) {
		var last []byte
		keyBytes := 0
		resume, err = data.Garbage(mvcc.Space(d.Space), span, threshold, st.LastMarker > uint64(threshold), func(key []byte, ts hlc.Timestamp, size int) bool {
			if keyBytes += len(key); len(cmd.Versions) == garbageBatch || keyBytes > pageBytes {
				return false
			}
			if !bytes.Equal(key, last) {
				last = bytes.Clone(key)
			}
			cmd.Versions, cmd.NewBytes = append(cmd.Versions, &kvpb.Version{Key: last, Timestamp: uint64(ts)}), cmd.NewBytes+uint64(size)
			return true
		})
		return err
	})
	return cmd, resume, err
}
