package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// The key spaces. The first three hold unversioned records, which begin with a
// range's ID. Ranges cut up the last two.
const (
	stateSpace   mvcc.Space = 1 // a RangeState
	recordSpace  mvcc.Space = 2 // then a record's name: a RequestRecord
	attemptSpace mvcc.Space = 3 // then a deadline and an ID: an AttemptRecord
	markerSpace  mvcc.Space = 4 // see marker.go
	SystemSpace  mvcc.Space = 's'
	UserSpace    mvcc.Space = 'u'
)

// Bounds is a span of engine keys, without Upper.
type Bounds struct{ Lower, Upper []byte }

func rangePrefix(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func stateKey(id uint64) []byte { return mvcc.AppendKey(nil, stateSpace, rangePrefix(id)) }

func recordKey(id uint64, name string) []byte {
	return mvcc.AppendKey(nil, recordSpace, append(rangePrefix(id), name...))
}

func attemptKey(id, deadline uint64, attempt []byte) []byte {
	return mvcc.AppendKey(nil, attemptSpace, append(binary.BigEndian.AppendUint64(rangePrefix(id), deadline), attempt...))
}

func splitAttemptKey(key []byte) (attempt []byte, deadline uint64) {
	name := mvcc.KeyOf(key)[8:]
	return name[8:], binary.BigEndian.Uint64(name)
}

func localBounds(space mvcc.Space, id uint64) (b Bounds) {
	b.Lower, b.Upper = mvcc.Bounds(space, rangePrefix(id), rangePrefix(id+1))
	return b
}

// Spans returns, in order, all that a replica keeps in Pebble.
func Spans(d *peerpb.Descriptor) []Bounds {
	var data Bounds
	data.Lower, data.Upper = mvcc.Bounds(mvcc.Space(d.Space), d.Start, d.End)
	return []Bounds{localBounds(stateSpace, d.Id), localBounds(recordSpace, d.Id), localBounds(attemptSpace, d.Id), data}
}

// Save adds a range's state to a batch.
func Save(b *pebble.Batch, s *peerpb.RangeState) error { return store(b, stateKey(s.Range.Id), s) }

// Read returns a range's state as an iterator sees it, or nil.
func Read(it *pebble.Iterator, id uint64) (s *peerpb.RangeState, err error) {
	err = Each(it, localBounds(stateSpace, id), func(_, value []byte) error {
		s = new(peerpb.RangeState)
		return s.UnmarshalVT(value)
	})
	return s, err
}

// Load returns the state of each range, by ID. With durable, it ignores what a
// crash would lose.
func Load(db *pebble.DB, durable bool) (map[uint64]*peerpb.RangeState, error) {
	it, err := db.NewIter(&pebble.IterOptions{OnlyReadGuaranteedDurable: durable})
	if err != nil {
		return nil, err
	}
	var all Bounds
	all.Lower, all.Upper = mvcc.Bounds(stateSpace, nil, nil)
	states := map[uint64]*peerpb.RangeState{}
	err = Each(it, all, func(_, value []byte) error {
		s := new(peerpb.RangeState)
		err := s.UnmarshalVT(value)
		states[s.GetRange().GetId()] = s
		return err
	})
	return states, errors.Join(err, it.Close())
}

// Each visits the engine keys within bounds, which it lends with their values.
func Each(it *pebble.Iterator, bounds Bounds, visit func(key, value []byte) error) error {
	it.SetBounds(bounds.Lower, bounds.Upper)
	for ok := it.First(); ok; ok = it.Next() {
		value, err := it.ValueAndErr()
		if err == nil {
			err = visit(it.Key(), value)
		}
		if err != nil {
			return fmt.Errorf("at engine key %x: %w", it.Key(), err)
		}
	}
	return it.Error()
}

// each is [Each] on a new iterator. visit may end it with errEnough.
func each(r pebble.Reader, bounds Bounds, visit func(key, value []byte) error) error {
	it, err := r.NewIter(nil)
	if err != nil {
		return err
	}
	if err = Each(it, bounds, visit); errors.Is(err, errEnough) {
		err = nil
	}
	return errors.Join(err, it.Close())
}

var errEnough = errors.New("enough")

// message is a stored protocol buffer.
type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

// load decodes the value of a key, if it has one.
func load(r pebble.Reader, key []byte, into message) (found bool, _ error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, errors.Join(into.UnmarshalVT(value), closer.Close())
}

func store(b *pebble.Batch, key []byte, value message) error {
	op := b.SetDeferred(len(key), value.SizeVT())
	copy(op.Key, key)
	if _, err := value.MarshalToSizedBufferVT(op.Value); err != nil {
		return err
	}
	return op.Finish()
}
