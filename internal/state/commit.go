package state

import (
	"bytes"
	"errors"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// check validates a transaction, or its share, and returns the versions to write.
func (m *Machine) check(cmd *peerpb.Command) ([]*kvpb.Version, error) {
	snapshot := hlc.Timestamp(cmd.Snapshot)
	for _, span := range cmd.Reads {
		if m.recent.quiet(span, snapshot) {
			continue
		}
		data, err := m.data()
		if err == nil {
			err = unchanged(data, m.space(), span.Start, span.End, snapshot, hlc.Max)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, condition := range cmd.Conditions {
		if _, _, err := m.meeting(condition); err != nil {
			return nil, err
		}
	}
	if cmd.Backfill {
		return m.missing(cmd)
	}
	return cmd.Versions, nil
}

// unchanged fails with CONFLICT unless a span reads the same at two timestamps.
func unchanged(data *mvcc.Reader, space mvcc.Space, start, end []byte, since, until hlc.Timestamp) (err error) {
	key, changed := start, false
	if kvpb.IsPoint(start, end) {
		changed, err = data.KeyChanged(space, key, since, until)
	} else {
		key, err = data.Changed(space, start, end, since, until)
		changed = key != nil
	}
	if changed && err == nil {
		return kvpb.Errorf(kvpb.Error_CONFLICT, "the key %q was written after the transaction's snapshot", key)
	}
	return err
}

// writeAll writes those of the versions that are in the range.
func (m *Machine) writeAll(l landing, versions []*kvpb.Version, backfill bool) error {
	d := m.state.Range
	for _, v := range versions {
		if !kvpb.Holds(d.Start, d.End, v.Key) {
			continue // the range has split since they were prepared
		}
		version := mvcc.Version{Key: v.Key, Value: v.Value, Deleted: v.Deleted}
		if backfill {
			version.Timestamp = hlc.Timestamp(v.Timestamp)
		}
		if err := m.write(l, version); err != nil {
			return err
		}
	}
	return nil
}

// missing checks a whole backfill, and returns the versions that it adds.
func (m *Machine) missing(cmd *peerpb.Command) (versions []*kvpb.Version, _ error) {
	type place struct {
		key string
		at  uint64
	}
	seen := make(map[place]*kvpb.Version, len(cmd.Versions))
	for i, v := range cmd.Versions {
		present, err := m.checkChosen(cmd, v)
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
