package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// The key spaces. The first two hold unversioned records, which begin with a
// range's ID. Ranges cut up the others.
const (
	stateSpace  mvcc.Space = 1 // a RangeState
	recordSpace mvcc.Space = 2 // then a record's name: a RequestRecord
	SystemSpace mvcc.Space = 's'
	UserSpace   mvcc.Space = 'u'
)

// Bounds is a span of engine keys, without Upper.
type Bounds struct{ Lower, Upper []byte }

func rangePrefix(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func stateKey(id uint64) []byte { return mvcc.AppendKey(nil, stateSpace, rangePrefix(id)) }

func recordKey(id uint64, name string) []byte {
	return mvcc.AppendKey(nil, recordSpace, append(rangePrefix(id), name...))
}

func localBounds(space mvcc.Space, id uint64) (b Bounds) {
	b.Lower, b.Upper = mvcc.Bounds(space, rangePrefix(id), rangePrefix(id+1))
	return b
}

// Spans returns, in order, all that a replica keeps in Pebble.
func Spans(d *peerpb.Descriptor) []Bounds {
	var data Bounds
	data.Lower, data.Upper = mvcc.Bounds(mvcc.Space(d.Space), d.Start, d.End)
	return []Bounds{localBounds(stateSpace, d.Id), localBounds(recordSpace, d.Id), data}
}

// Save adds a range's state to a batch.
func Save(b *pebble.Batch, s *peerpb.RangeState) error {
	value, err := s.MarshalVT()
	if err != nil {
		return err
	}
	return b.Set(stateKey(s.Range.Id), value, nil)
}

// Read returns the state of each range that an unbounded iterator sees, by ID.
func Read(it *pebble.Iterator) (map[uint64]*peerpb.RangeState, error) {
	states := map[uint64]*peerpb.RangeState{}
	it.SetBounds(mvcc.Bounds(stateSpace, nil, nil))
	for ok := it.First(); ok; ok = it.Next() {
		s := new(peerpb.RangeState)
		if err := decode(it, s); err != nil {
			return nil, err
		}
		states[s.GetRange().GetId()] = s
	}
	return states, it.Error()
}

// Load is [Read] on a new iterator. With durable, it ignores what a crash would lose.
func Load(db *pebble.DB, durable bool) (map[uint64]*peerpb.RangeState, error) {
	it, err := db.NewIter(&pebble.IterOptions{OnlyReadGuaranteedDurable: durable})
	if err != nil {
		return nil, err
	}
	states, err := Read(it)
	return states, errors.Join(err, it.Close())
}

func decode(it *pebble.Iterator, into interface{ UnmarshalVT([]byte) error }) error {
	value, err := it.ValueAndErr()
	if err == nil {
		err = into.UnmarshalVT(value)
	}
	if err != nil {
		return fmt.Errorf("reading engine key %x: %w", it.Key(), err)
	}
	return nil
}
