package state

import (
	"hash/maphash"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

var seed = maphash.MakeSeed()

// recent bounds from above when each key was last written. Most transactions are
// validated from it alone. It only ever saves a read, so replicas need not agree on it.
type recent struct {
	// Keys share slots, and so do the ranges of an engine, whose machines take turns.
	slots *[1 << 16]hlc.Timestamp
	// start covers what the range wrote before this machine.
	start hlc.Timestamp
}

func (r *recent) slot(key []byte) *hlc.Timestamp {
	return &r.slots[maphash.Bytes(seed, key)%uint64(len(r.slots))]
}

func (r *recent) wrote(key []byte, at hlc.Timestamp) {
	slot := r.slot(key)
	*slot = max(*slot, at)
}

// quiet reports whether nothing in a span can have changed since a timestamp, or be due to expire.
func (m *Machine) quiet(span *kvpb.Span, since hlc.Timestamp) bool {
	unwritten := m.state.LastWrite <= uint64(since) ||
		kvpb.IsPoint(span.Start, span.End) && max(m.recent.start, *m.recent.slot(span.Start)) <= since
	return unwritten && m.state.LastMarker <= uint64(since)
}
