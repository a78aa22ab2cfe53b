package state

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// split makes the keys from the command's on a range of their own, on the same
// nodes. No version moves. The new range gets a copy of the records, so that it
// knows every request and attempt that its parent knew.
func (m *Machine) split(cmd *peerpb.Command) error {
	d := m.state.Range
	if bytes.Equal(cmd.Key, d.Start) {
		return nil
	}
	left := &peerpb.Descriptor{
		Id: d.Id, Space: d.Space, Start: d.Start, End: bytes.Clone(cmd.Key),
		Generation: d.Generation + 1, Voters: d.Voters, Learners: d.Learners, Removed: d.Removed,
	}
	right := &peerpb.Descriptor{
		Id: cmd.NewRange, Space: d.Space, Start: left.End, End: d.End,
		Generation: left.Generation, Voters: d.Voters, Learners: d.Learners,
	}
	m.child = successor(m.state, right, FirstIndex, 1)
	m.child.Closed, m.child.Bytes = cmd.Stamp, min(cmd.NewBytes, m.state.Bytes)
	m.state.Range, m.state.Bytes = left, m.state.Bytes-m.child.Bytes

	err := Save(m.batch, m.child)
	for _, space := range []mvcc.Space{recordSpace, attemptSpace} {
		err = errors.Join(err, each(m.engine.DB, localBounds(space, d.Id), func(key, value []byte) error {
			name := mvcc.KeyOf(key)[len(rangePrefix(d.Id)):]
			return m.batch.Set(mvcc.AppendKey(nil, space, append(rangePrefix(right.Id), name...)), value, nil)
		}))
	}
	// A prepared share stays only where it has keys, since only there is it resolved.
	for _, l := range m.locks.All() {
		a := l.Attempt()
		if !a.Share.Span.Overlaps(right.Span()) {
			err = errors.Join(err, m.batch.Delete(attemptKey(right.Id, a.Deadline, a.Id), nil))
		}
		if !a.Share.Span.Overlaps(left.Span()) {
			m.locks.end(l)
			err = errors.Join(err, m.batch.Delete(attemptKey(left.Id, a.Deadline, a.Id), nil))
		}
	}
	return err
}

// FirstIndex is where a new range's log starts. It is above 0, so that a replica
// with no log at all starts from a snapshot.
const FirstIndex = 1

// Weigh visits a range's keys in order, each with the bytes of the versions before
// it, until visit returns false. It lends the keys, and reads no values.
func (e *Engine) Weigh(d *peerpb.Descriptor, visit func(key []byte, before uint64) bool) (before uint64, err error) {
	lower, upper := mvcc.Bounds(mvcc.Space(d.Space), d.Start, d.End)
	it, err := e.DB.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return 0, err
	}
	var last []byte
	for ok := it.First(); ok; ok = it.Next() {
		if key := mvcc.KeyOf(it.Key()); !bytes.Equal(key, last) {
			if last = append(last[:0], key...); !visit(last, before) {
				break
			}
		}
		value := it.LazyValue()
		before += uint64(len(it.Key()) + value.Len())
	}
	return before, it.Close()
}
