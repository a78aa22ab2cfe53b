package state

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Retention is how far back a backfill may write.
const Retention = 24 * time.Hour

// readsFirst reports whether a command looks at the data before it writes.
func readsFirst(cmd *peerpb.Command) bool {
	blind := cmd.Kind == peerpb.Command_PUT || cmd.Kind == peerpb.Command_COMMIT
	return !blind || cmd.IfAbsent || cmd.IfVersion != 0 || cmd.At != 0 || cmd.Backfill || len(cmd.Reads)+len(cmd.Conditions) > 0
}

// evaluate runs a command. A *kvpb.Error is the command's refusal, and comes
// before any write; any other error is the engine's.
func (m *Machine) evaluate(cmd *peerpb.Command) (result *peerpb.Result, err error) {
	var data *mvcc.Reader
	if readsFirst(cmd) {
		if data, err = m.data(); err != nil {
			return nil, err
		}
	}
	result = &peerpb.Result{Stamp: cmd.Stamp}
	switch cmd.Kind {
	case peerpb.Command_PUT:
		err = m.put(data, cmd)
	case peerpb.Command_DELETE:
		result.Deleted, err = m.delete(data, cmd)
	case peerpb.Command_DELETE_SPAN:
		result.Deleted, result.Resume, err = m.deleteSpan(data, cmd.Key, cmd.End, new(landingOf(cmd)))
	case peerpb.Command_INCREMENT:
		result.Value, err = m.increment(data, cmd)
	case peerpb.Command_COMMIT:
		var versions []*kvpb.Version
		if versions, err = m.check(data, cmd); err == nil {
			err = m.writeAll(landingOf(cmd), versions, cmd.Backfill)
		}
	case peerpb.Command_REFUSE:
		err = proto.CloneOf(cmd.Outcome.GetError())
	default:
		err = fmt.Errorf("unknown command kind %d", cmd.Kind)
	}
	return result, err
}

// current returns the key's value, provided that the command's conditions hold.
func (m *Machine) current(data *mvcc.Reader, cmd *peerpb.Command) (mvcc.Version, bool, error) {
	v, found, err := data.Get(m.space(), cmd.Key, mvcc.Latest)
	if err == nil {
		err = (&kvpb.Condition{Key: cmd.Key, Absent: cmd.IfAbsent, Version: cmd.IfVersion}).Check(v.Timestamp, v.Value).Err()
	}
	return v, found, err
}

func (m *Machine) put(data *mvcc.Reader, cmd *peerpb.Command) error {
	if cmd.IfAbsent || cmd.IfVersion != 0 {
		if _, _, err := m.current(data, cmd); err != nil {
			return err
		}
	}
	if cmd.At == 0 {
		return m.write(landingOf(cmd), mvcc.Version{Key: cmd.Key, Value: cmd.Value})
	}
	present, err := m.checkChosen(data, cmd, &kvpb.Version{Key: cmd.Key, Value: cmd.Value, Timestamp: cmd.At})
	if err != nil || present {
		return err
	}
	return m.write(landingOf(cmd), mvcc.Version{Key: cmd.Key, Value: cmd.Value, Timestamp: hlc.Timestamp(cmd.At)})
}

// checkChosen refuses a version whose timestamp the caller may not choose, and
// reports whether that very version is there already.
func (m *Machine) checkChosen(data *mvcc.Reader, cmd *peerpb.Command, v *kvpb.Version) (present bool, err error) {
	at, now := hlc.Timestamp(v.Timestamp), hlc.Timestamp(cmd.Stamp)
	switch {
	case at > now:
		return false, refused("%v is ahead of now (%v), and a backfill writes only into the past", at, now)
	case at < now.Add(-Retention):
		return false, refused("%v is older than the retention of %v; the oldest time to write at is %v", at, Retention, now.Add(-Retention))
	case at < now && !cmd.Backfill:
		return false, refused("%v is in the past (now is %v): readers may have seen that moment, so only a backfill may change it", at, now)
	}
	old, found, err := data.At(m.space(), v.Key, at)
	if found && (old.Deleted != v.Deleted || !bytes.Equal(old.Value, v.Value)) {
		return false, taken(at)
	}
	return found, err
}

func refused(format string, args ...any) *kvpb.Error {
	return kvpb.Errorf(kvpb.Error_TIMESTAMP_REFUSED, format, args...)
}

func taken(at hlc.Timestamp) *kvpb.Error {
	return kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the key has a different version at %v, and a version is never replaced", at)
}

func (m *Machine) delete(data *mvcc.Reader, cmd *peerpb.Command) (deleted uint64, err error) {
	if _, found, err := m.current(data, cmd); err != nil || !found {
		return 0, err
	}
	return 1, m.write(landingOf(cmd), mvcc.Version{Key: cmd.Key, Deleted: true})
}

// deleteSpan deletes as much of a span as one atomic write may hold. With no
// landing it only counts.
func (m *Machine) deleteSpan(data *mvcc.Reader, start, end []byte, l *landing) (deleted uint64, resume []byte, err error) {
	span, beyond := Clip(m.state.Range, mvcc.Span{Start: start, End: end, MaxKeys: kvpb.MaxRequestKeys})
	var size int
	var writeErr error
	resume, err = data.Scan(m.space(), span, mvcc.Latest, func(v mvcc.Version) bool {
		if size += len(v.Key); size > kvpb.MaxRequestBytes {
			return false
		}
		if deleted++; l != nil {
			writeErr = m.write(*l, mvcc.Version{Key: v.Key, Deleted: true})
		}
		return writeErr == nil
	})
	if resume == nil {
		resume = beyond
	}
	return deleted, resume, errors.Join(err, writeErr)
}

// Clip cuts a span to a range. If the span goes on past the range, in its
// direction, beyond is the range's bound on that side.
func Clip(d *peerpb.Descriptor, span mvcc.Span) (clipped mvcc.Span, beyond []byte) {
	if bytes.Compare(span.Start, d.Start) < 0 {
		if span.Start = d.Start; span.Reverse {
			beyond = d.Start
		}
	}
	if len(d.End) > 0 && (len(span.End) == 0 || bytes.Compare(span.End, d.End) > 0) {
		if span.End = d.End; !span.Reverse {
			beyond = d.End
		}
	}
	return span, beyond
}

func (m *Machine) increment(data *mvcc.Reader, cmd *peerpb.Command) (int64, error) {
	v, found, err := m.current(data, cmd)
	if err != nil {
		return 0, err
	}
	if !found {
		v.Value = []byte("0")
	}
	sum, err := kvpb.Add(v.Value, cmd.Delta)
	if err != nil {
		return 0, err
	}
	return sum, m.write(landingOf(cmd), mvcc.Version{Key: cmd.Key, Value: strconv.AppendInt(nil, sum, 10)})
}
