package state

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Retention is how far back a backfill may write.
const Retention = 24 * time.Hour

// readsFirst reports whether a command looks at the data before it writes.
func readsFirst(cmd *peerpb.Command) bool {
	blind := cmd.Kind == peerpb.Command_PUT || cmd.Kind == peerpb.Command_IMPORT
	return !blind || cmd.IfAbsent || cmd.IfVersion != 0 || cmd.At != 0 || cmd.Backfill
}

// evaluate runs a command. A *kvpb.Error is the command's refusal, and comes
// before any write; any other error is the engine's.
func (m *Machine) evaluate(cmd *peerpb.Command) (result *peerpb.Result, err error) {
	var data *mvcc.Reader // it does not see this command's own writes
	if readsFirst(cmd) {
		if data, err = mvcc.NewReader(m.batch); err != nil {
			return nil, err
		}
		defer func() {
			if closeErr := data.Close(); closeErr != nil {
				err = closeErr
			}
		}()
	}
	result = &peerpb.Result{Stamp: cmd.Stamp}
	switch cmd.Kind {
	case peerpb.Command_PUT:
		err = m.put(data, cmd)
	case peerpb.Command_DELETE:
		result.Deleted, err = m.delete(data, cmd)
	case peerpb.Command_DELETE_SPAN:
		result.Deleted, result.Resume, err = m.deleteSpan(data, cmd)
	case peerpb.Command_INCREMENT:
		result.Value, err = m.increment(data, cmd)
	case peerpb.Command_IMPORT:
		err = m.importVersions(data, cmd)
	default:
		err = fmt.Errorf("unknown command kind %d", cmd.Kind)
	}
	return result, err
}

// current returns the key's value, provided that the command's conditions hold.
func (m *Machine) current(data *mvcc.Reader, cmd *peerpb.Command) (mvcc.Version, bool, error) {
	v, found, err := data.Get(m.space(), cmd.Key, mvcc.Latest)
	switch want := hlc.Timestamp(cmd.IfVersion); {
	case err != nil:
	case cmd.IfAbsent && found:
		err = kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the key exists, with version %v", v.Timestamp)
	case want != 0 && !found:
		err = kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the key has no value, so not version %v", want)
	case want != 0 && v.Timestamp != want:
		err = kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the key's version is %v, not %v", v.Timestamp, want)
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
		return m.write(cmd, cmd.Key, cmd.Value, false, cmd.Stamp)
	}
	present, err := m.checkChosen(data, cmd, &kvpb.Version{Key: cmd.Key, Value: cmd.Value, Timestamp: cmd.At})
	if err != nil || present {
		return err
	}
	return m.write(cmd, cmd.Key, cmd.Value, false, cmd.At)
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
	return 1, m.write(cmd, cmd.Key, nil, true, cmd.Stamp)
}

// deleteSpan deletes as much of a span as one atomic write may hold.
func (m *Machine) deleteSpan(data *mvcc.Reader, cmd *peerpb.Command) (deleted uint64, resume []byte, err error) {
	span, beyond := Clip(m.state.Range, mvcc.Span{Start: cmd.Key, End: cmd.End, MaxKeys: kvpb.MaxRequestKeys})
	var size int
	var writeErr error
	resume, err = data.Scan(m.space(), span, mvcc.Latest, func(v mvcc.Version) bool {
		if size += len(v.Key); size > kvpb.MaxRequestBytes {
			return false
		}
		deleted++
		writeErr = m.write(cmd, v.Key, nil, true, cmd.Stamp)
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
	var old int64
	if found {
		if old, err = strconv.ParseInt(string(v.Value), 10, 64); err != nil {
			return 0, kvpb.Invalid("the key's value is not a decimal 64-bit integer")
		}
	}
	sum := old + cmd.Delta
	if (sum > old) != (cmd.Delta > 0) {
		return 0, kvpb.Invalid("adding %d to %d would overflow 64 bits", cmd.Delta, old)
	}
	return sum, m.write(cmd, cmd.Key, strconv.AppendInt(nil, sum, 10), false, cmd.Stamp)
}

func (m *Machine) importVersions(data *mvcc.Reader, cmd *peerpb.Command) (err error) {
	versions := cmd.Versions
	if cmd.Backfill {
		if versions, err = m.missing(data, cmd); err != nil {
			return err
		}
	}
	for _, v := range versions {
		ts := cmd.Stamp
		if cmd.Backfill {
			ts = v.Timestamp
		}
		if err := m.write(cmd, v.Key, v.Value, v.Deleted, ts); err != nil {
			return err
		}
	}
	return nil
}

// missing checks a whole backfill, and returns the versions that it adds.
func (m *Machine) missing(data *mvcc.Reader, cmd *peerpb.Command) (versions []*kvpb.Version, _ error) {
	type place struct {
		key string
		at  uint64
	}
	seen := make(map[place]*kvpb.Version, len(cmd.Versions))
	for i, v := range cmd.Versions {
		present, err := m.checkChosen(data, cmd, v)
		here := place{string(v.Key), v.Timestamp}
		twin := seen[here]
		if err == nil && twin != nil && (twin.Deleted != v.Deleted || !bytes.Equal(twin.Value, v.Value)) {
			err = taken(hlc.Timestamp(v.Timestamp))
		}
		if refusal, ok := errors.AsType[*kvpb.Error](err); ok {
			refusal.Item = uint32(i + 1)
		}
		if err != nil {
			return nil, err
		}
		if seen[here] = v; !present && twin == nil {
			versions = append(versions, v)
		}
	}
	return versions, nil
}
