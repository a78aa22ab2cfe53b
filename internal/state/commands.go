package state

import (
	"bytes"
	"cmp"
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

// evaluate runs a command. A *kvpb.Error is the command's refusal, and comes
// before any write; any other error is the engine's.
func (m *Machine) evaluate(cmd *peerpb.Command) (result *peerpb.Result, err error) {
	result = &peerpb.Result{Stamp: cmd.Stamp}
	switch cmd.Kind {
	case peerpb.Command_PUT:
		err = m.put(cmd)
	case peerpb.Command_DELETE:
		result.Deleted, err = m.delete(cmd)
	case peerpb.Command_DELETE_SPAN:
		result.Deleted, result.Resume, err = m.deleteSpan(cmd)
	case peerpb.Command_INCREMENT:
		result.Value, err = m.increment(cmd)
	case peerpb.Command_COMMIT:
		var versions []*kvpb.Version
		if versions, err = m.check(cmd); err == nil {
			result.Value, err = cmd.Delta, m.writeAll(landingOf(cmd), versions, cmd.Backfill)
		}
	case peerpb.Command_LOCK, peerpb.Command_UNLOCK:
		result.Value, err = m.changeLock(cmd)
	case peerpb.Command_REFUSE:
		err = proto.CloneOf(cmd.Outcome.GetError())
	default:
		err = fmt.Errorf("unknown command kind %d", cmd.Kind)
	}
	return result, err
}

// present sees all that was written before a command, as of its stamp.
func present(cmd *peerpb.Command) mvcc.View { return mvcc.View{Timestamp: hlc.Timestamp(cmd.Stamp)} }

// current returns the key's value, provided that the command's conditions hold.
func (m *Machine) current(cmd *peerpb.Command) (mvcc.Version, bool, error) {
	return m.meeting(cmd, &kvpb.Condition{Key: cmd.Key, Absent: cmd.IfAbsent, Version: cmd.IfVersion})
}

// meeting returns a key's value, provided that it meets a condition.
func (m *Machine) meeting(cmd *peerpb.Command, condition *kvpb.Condition) (v mvcc.Version, found bool, _ error) {
	data, err := m.data()
	if err == nil {
		v, found, err = data.Get(m.space(), condition.Key, present(cmd))
	}
	m.restsOn(v.Expires)
	return v, found, cmp.Or(err, condition.Check(v.Timestamp, v.Value).Err())
}

func (m *Machine) put(cmd *peerpb.Command) error {
	if cmd.IfAbsent || cmd.IfVersion != 0 {
		if _, _, err := m.current(cmd); err != nil {
			return err
		}
	}
	v := &kvpb.Version{Key: cmd.Key, Value: cmd.Value, Timestamp: cmd.At, TtlMs: cmd.TtlMs}
	if cmd.At != 0 {
		if there, err := m.checkChosen(cmd, v); err != nil || there {
			return err
		}
	}
	return m.write(landingOf(cmd), v)
}

// checkChosen refuses a version whose timestamp the caller may not choose, and
// reports whether that very version is there already.
func (m *Machine) checkChosen(cmd *peerpb.Command, v *kvpb.Version) (there bool, err error) {
	at, now := hlc.Timestamp(v.Timestamp), hlc.Timestamp(cmd.Stamp)
	retention := time.Duration(cmd.RetentionMs) * time.Millisecond
	oldest := max(now.Add(-retention), hlc.Timestamp(m.state.Threshold)+1)
	switch {
	case at > now:
		return false, refused("%v is ahead of now (%v), and a backfill writes only into the past", at, now)
	case at < now && !cmd.Backfill:
		return false, inThePast(cmd)
	case at < oldest:
		return false, refused("%v is older than the retention of %v, or has been collected; the oldest time to write at is %v", at, retention, oldest)
	}
	data, err := m.data()
	if err != nil {
		return false, err
	}
	old, found, err := data.At(m.space(), v.Key, at)
	expires := hlc.Timestamp(v.Expires)
	if v.TtlMs != 0 {
		expires = at.Add(time.Duration(v.TtlMs) * time.Millisecond)
	}
	if found && (old.Deleted != v.Deleted || old.Expires != expires || !bytes.Equal(old.Value, v.Value)) {
		return false, taken(at)
	}
	return found, err
}

func refused(format string, args ...any) *kvpb.Error {
	return kvpb.Errorf(kvpb.Error_TIMESTAMP_REFUSED, format, args...)
}

func inThePast(cmd *peerpb.Command) *kvpb.Error {
	return refused("%v is in the past (now is %v): readers may have seen that moment, so only a backfill may change it", hlc.Timestamp(cmd.At), hlc.Timestamp(cmd.Stamp))
}

func taken(at hlc.Timestamp) *kvpb.Error {
	return kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the key has a different version at %v, and a version is never replaced", at)
}

func (m *Machine) delete(cmd *peerpb.Command) (deleted uint64, err error) {
	if _, found, err := m.current(cmd); err != nil || !found {
		return 0, err
	}
	return 1, m.write(landingOf(cmd), &kvpb.Version{Key: cmd.Key, Deleted: true})
}

// deleteSpan deletes as much of a span as one atomic write may hold.
func (m *Machine) deleteSpan(cmd *peerpb.Command) (deleted uint64, resume []byte, err error) {
	span, beyond := Clip(m.state.Range, mvcc.Span{Start: cmd.Key, End: cmd.End, MaxKeys: kvpb.MaxRequestKeys})
	data, err := m.data()
	if err != nil {
		return 0, nil, err
	}
	var size int
	var writeErr error
	resume, err = data.Scan(m.space(), span, present(cmd), func(v mvcc.Version) bool {
		if size += len(v.Key); size > kvpb.MaxRequestBytes {
			return false
		}
		deleted++
		writeErr = m.write(landingOf(cmd), &kvpb.Version{Key: bytes.Clone(v.Key), Deleted: true})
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

func (m *Machine) increment(cmd *peerpb.Command) (int64, error) {
	v, found, err := m.current(cmd)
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
	return sum, m.write(landingOf(cmd), &kvpb.Version{Key: cmd.Key, Value: strconv.AppendInt(nil, sum, 10), Expires: uint64(v.Expires)})
}
