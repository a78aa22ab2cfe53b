package state

import (
	"context"
	"crypto/sha256"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Checksum sums up all that a range's replicas must agree on, from an iterator
// that was opened at the state st.
func Checksum(ctx context.Context, it *pebble.Iterator, st *peerpb.RangeState) ([]byte, error) {
	sum := sha256.New()
	var lengths []byte
	add := func(key, value []byte) error {
		lengths = binary.AppendUvarint(binary.AppendUvarint(lengths[:0], uint64(len(key))), uint64(len(value)))
		sum.Write(lengths)
		sum.Write(key)
		sum.Write(value)
		return ctx.Err()
	}
	// Replicas sweep expired lanes at different moments.
	addLanes := func(key, value []byte) error {
		var record peerpb.RequestRecord
		err := record.UnmarshalVTUnsafe(value)
		for i, lane := range record.Lanes {
			if err == nil && lane.KeepUntil > st.Closed {
				if value, err = lane.MarshalVT(); err == nil {
					err = add(key, append(value, byte(i)))
				}
			}
		}
		return err
	}
	for _, bounds := range Spans(st.Range) {
		visit := add
		if mvcc.Space(bounds.Lower[0]) == recordSpace {
			visit = addLanes
		}
		if err := Each(it, bounds, visit); err != nil {
			return nil, err
		}
	}
	return sum.Sum(nil), nil
}
