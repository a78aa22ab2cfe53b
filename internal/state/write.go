package state

import (
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Write tells of a version that an entry has written.
type Write struct {
	Key               []byte
	Birth, Expires    hlc.Timestamp
	Bytes             int
	Backfill, Deleted bool
	// Value may be left out, and is then read from the engine.
	Value []byte
}

// landing says when a command's versions come into being, and when this range
// first knew of them. The two differ only for a share that was prepared.
type landing struct{ at, local uint64 }

func landingOf(cmd *peerpb.Command) landing { return landing{cmd.Stamp, cmd.Stamp} }

// write adds a version, whose key it keeps. It is a backfill if it has a timestamp
// below the landing's.
func (m *Machine) write(l landing, given *kvpb.Version) error {
	if m.deferred != nil {
		*m.deferred = append(*m.deferred, &kvpb.Version{
			Key: given.Key, Value: given.Value, Deleted: given.Deleted, Timestamp: given.Timestamp, Expires: given.Expires, TtlMs: given.TtlMs,
		})
		return nil
	}
	at := hlc.Timestamp(l.at)
	v := mvcc.Version{Key: given.Key, Value: given.Value, Deleted: given.Deleted, Timestamp: at, Local: hlc.Timestamp(l.local), Expires: hlc.Timestamp(given.Expires)}
	if given.Timestamp != 0 && given.Timestamp < l.at {
		v.Timestamp, v.Local, v.Backfill = hlc.Timestamp(given.Timestamp), at, true
	}
	if given.TtlMs != 0 {
		v.Expires = v.Timestamp.Add(time.Duration(given.TtlMs) * time.Millisecond)
	}
	if !v.LiveAt(v.Timestamp) {
		v.Deleted, v.Expires = true, 0
	}
	size, err := mvcc.Put(m.batch, m.space(), v)
	if err == nil && (v.Backfill || v.Expires != 0) {
		m.state.LastMarker = max(m.state.LastMarker, l.at, uint64(v.Expires))
		err = Mark(m.batch, v)
	}
	m.state.Bytes, m.state.LastWrite = m.state.Bytes+uint64(size), max(m.state.LastWrite, l.at)
	m.recent.wrote(v.Key, at)
	m.written = append(m.written, Write{v.Key, at, v.Expires, size, v.Backfill, v.Deleted, v.Value})
	return err
}

// writeAll writes those of the versions that are in the range.
func (m *Machine) writeAll(l landing, versions []*kvpb.Version, backfill bool) error {
	d := m.state.Range
	for _, v := range versions {
		if !kvpb.Holds(d.Start, d.End, v.Key) {
			continue // the range has split since they were prepared
		}
		if !backfill && v.Timestamp != 0 {
			v = &kvpb.Version{Key: v.Key, Value: v.Value, Deleted: v.Deleted, Expires: v.Expires, TtlMs: v.TtlMs}
		}
		if err := m.write(l, v); err != nil {
			return err
		}
	}
	return nil
}

// collect raises the threshold, or removes versions that are garbage below it. Never
// both, since readers must know of the one before they can see the other.
func (m *Machine) collect(cmd *peerpb.Command) error {
	if len(cmd.Versions) == 0 {
		m.state.Threshold = max(m.state.Threshold, min(cmd.At, cmd.Stamp-1, m.locks.floor()-1))
		return nil
	}
	d, each := m.state.Range, cmd.NewBytes/uint64(len(cmd.Versions))
	m.state.Bytes -= min(cmd.NewBytes, m.state.Bytes)
	for _, v := range cmd.Versions {
		if !kvpb.Holds(d.Start, d.End, v.Key) {
			m.state.Bytes += each // the range has split
		} else if err := mvcc.Remove(m.batch, m.space(), v.Key, hlc.Timestamp(v.Timestamp), uint32(each)); err != nil {
			return err
		}
	}
	return nil
}

// Collected is the refusal of a read below a range's threshold.
func Collected(ts, threshold hlc.Timestamp) *kvpb.Error {
	e := refused("the history at %v has been collected; the oldest time that can be read is %v", ts, threshold)
	e.Oldest = uint64(threshold)
	return e
}
