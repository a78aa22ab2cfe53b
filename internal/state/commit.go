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
	if len(cmd.Reads) > 0 && cmd.Snapshot < m.state.Threshold {
		return nil, kvpb.Errorf(kvpb.Error_CONFLICT, "the history at the transaction's snapshot has been collected")
	}
	for _, span := range cmd.Reads {
		if m.quiet(span, snapshot) {
			continue
		}
		data, err := m.data()
		if err != nil {
			return nil, err
		}
		expires, err := unchanged(data, m.space(), span.Start, span.End, snapshot, hlc.Timestamp(cmd.Stamp))
		if m.restsOn(expires); err != nil {
			return nil, err
		}
	}
	for _, condition := range cmd.Conditions {
		if _, _, err := m.meeting(cmd, condition); err != nil {
			return nil, err
		}
	}
	if cmd.Fence != nil {
		return nil, m.checkFence(cmd)
	}
	if cmd.Backfill {
		return m.missing(cmd)
	}
	return cmd.Versions, nil
}

// restsOn notes the expiry, if any, of something that the command has read.
func (m *Machine) restsOn(expires hlc.Timestamp) {
	if expires != 0 {
		m.validUntil = min(m.validUntil, expires)
	}
}

// unchanged fails with CONFLICT unless a span reads the same at two timestamps. It
// returns the span's next expiry, or zero.
func unchanged(data *mvcc.Reader, space mvcc.Space, start, end []byte, since, until hlc.Timestamp) (_ hlc.Timestamp, err error) {
	var change mvcc.Change
	if kvpb.IsPoint(start, end) {
		change, err = data.KeyChanged(space, start, since, until)
	} else {
		change, err = data.Changed(space, start, end, since, until)
	}
	if change.Key != nil && err == nil {
		err = kvpb.Errorf(kvpb.Error_CONFLICT, "the key %q has changed since %v", change.Key, since)
	}
	return change.Expires, err
}

// missing checks a whole backfill, and returns the versions that it adds.
func (m *Machine) missing(cmd *peerpb.Command) (versions []*kvpb.Version, _ error) {
	type place struct {
		key string
		at  uint64
	}
	seen := make(map[place]*kvpb.Version, len(cmd.Versions))
	for i, v := range cmd.Versions {
		there, err := m.checkChosen(cmd, v)
		here := place{string(v.Key), v.Timestamp}
		twin := seen[here]
		if err == nil && twin != nil && (twin.Deleted != v.Deleted || twin.Expires != v.Expires || twin.TtlMs != v.TtlMs || !bytes.Equal(twin.Value, v.Value)) {
			err = taken(hlc.Timestamp(v.Timestamp))
		}
		if refusal, ok := errors.AsType[*kvpb.Error](err); ok {
			refusal.Item = uint32(i + 1)
		}
		if err != nil {
			return nil, err
		}
		if seen[here] = v; !there && twin == nil {
			versions = append(versions, v)
		}
	}
	return versions, nil
}
