package replica

import (
	"bytes"
	"context"
	"sort"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/feed"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// A tail is cut in half at tailBytes. Each write counts as its bytes and tailOverhead.
	tailBytes    = 1 << 20
	tailOverhead = 96
	// A value that some watch wants is listed too, up to this size.
	tailValueBytes = 1 << 10
	// awaitTime is how long another node's watch waits here in one call.
	awaitTime = 2 * time.Second
)

// tail lists a watched range's latest writes, in the order applied. A watch that keeps
// up finds them there, and one that does not on disk. Listed writes never change.
type tail struct {
	// since, unless 0, is a timestamp after which every write is listed.
	since  hlc.Timestamp
	writes []state.Write
	// peaks[i] is the highest birth up to writes[i]. A resolved share's is out of order.
	peaks []hlc.Timestamp
	bytes int
}

func (t *tail) add(w state.Write) {
	peak := t.since
	if n := len(t.peaks); n > 0 {
		peak = t.peaks[n-1]
	}
	w.Key, w.Value = bytes.Clone(w.Key), bytes.Clone(w.Value)
	t.writes, t.peaks = append(t.writes, w), append(t.peaks, max(peak, w.Birth))
	if t.bytes += len(w.Key) + len(w.Value) + tailOverhead; t.bytes > tailBytes {
		half := len(t.writes) / 2
		for _, old := range t.writes[:half] {
			t.bytes -= len(old.Key) + len(old.Value) + tailOverhead
		}
		t.since, t.writes, t.peaks = t.peaks[half-1], t.writes[half:], t.peaks[half:]
	}
}

// after returns at least the writes after a timestamp, or nil if some may be missing.
func (t *tail) after(from hlc.Timestamp) []state.Write {
	if t.since == 0 || from < t.since {
		return nil
	}
	return t.writes[sort.Search(len(t.peaks), func(i int) bool { return t.peaks[i] > from }):]
}

// announce tells the watches of an entry's writes, once those are published.
func (r *Replica) announce(before *peerpb.RangeState, writes []state.Write) {
	hub := r.store.Hub
	if len(writes) == 0 {
		return
	}
	if mvcc.Space(before.Range.Space) != state.UserSpace || !hub.Watched(before.Range.Span()) && (r.awaitedUntil == 0 || r.store.Source.Boot() > r.awaitedUntil) {
		r.tail = tail{}
		return
	}
	if r.tail.since == 0 {
		r.tail.since = max(hlc.Timestamp(before.LastWrite), 1)
	}
	swept := hlc.Timestamp(r.store.swept.Load())
	for _, w := range writes {
		due := w.Birth
		if w.Expires <= swept { // or else its turn will come
			due = max(due, w.Expires)
		}
		if !hub.Tell(w.Key, due) || len(w.Value) > tailValueBytes {
			w.Value = nil
		}
		r.tail.add(w)
	}
}

// alertWatches has the range's watches look, since this replica may no longer be the
// one to hear of its changes.
func (r *Replica) alertWatches() {
	if d := r.Descriptor(); mvcc.Space(d.Space) == state.UserSpace {
		r.store.Hub.ProdAll(d.Span(), r.store.Clock.Last())
	}
}

// announceExpiries tells the watches of each expiry when its time comes.
func (s *Store) announceExpiries() error {
	for {
		pause := beatInterval
		if !s.Hub.Watched(nil) {
			pause = eagerTime
		}
		if err := rpc.Rest(s.ctx, pause); err != nil {
			return context.Cause(s.ctx)
		}
		now := s.Clock.Last()
		if from := hlc.Timestamp(s.swept.Swap(uint64(now))); from != 0 && s.Hub.Watched(nil) {
			err := s.engine.Markers(from, now, func(m state.Marker) bool {
				s.Hub.Tell(m.Key, m.Time)
				return true
			})
			if err != nil {
				return err
			}
		}
	}
}

// Changes serves a CHANGES read, with no lease. sub, unless nil, covers the read's keys,
// and was told of the clock when it began.
func (r *Replica) Changes(ctx context.Context, read *peerpb.Read, sub *feed.Subscription) (*peerpb.Page, error) {
	keys, to := kvpb.Union(kvpb.Spans{read.Span().Within(r.Descriptor().Span())}), hlc.Timestamp(read.Timestamp)
	final := r.Closed(keys)
	if final < to && read.Strict {
		r.store.AwaitClosed(ctx, state.UserSpace, keys, to)
		final = r.Closed(keys)
	}
	// Each write is announced before it is final, and a snapshot before it is installed.
	unwritten := sub != nil && sub.Told() <= hlc.Timestamp(read.From)
	return r.changes(read, max(min(to, final), hlc.Timestamp(read.From)), unwritten)
}

// changes finds the events up to a timestamp. If the keys are known to be unwritten
// in that time, those can only be expiries.
func (r *Replica) changes(read *peerpb.Read, to hlc.Timestamp, unwritten bool) (*peerpb.Page, error) {
	return r.checked(read, to, func(d *peerpb.Descriptor) (*peerpb.Page, error) {
		from, span := hlc.Timestamp(read.From), read.Span().Within(d.Span())
		r.mu.Lock()
		st, recent := r.state.Load(), r.tail.after(from)
		r.mu.Unlock()
		if unwritten {
			recent = []state.Write{}
		} else if len(recent) > 256 && kvpb.IsPoint(span.Start, span.End) {
			recent = nil // one seek is quicker
		}
		page, err := r.store.engine.Changes(st, span, from, to, int(read.MaxItems), recent)
		if page.Next == nil && !d.Span().Covers(read.Span()) {
			page.Next = &peerpb.Cursor{Key: d.End}
		}
		return page, err
	})
}

// awaitChange serves an AWAIT.
func (r *Replica) awaitChange(ctx context.Context, read *peerpb.Read) (*peerpb.Page, error) {
	sub, cancel := r.store.Hub.Subscribe(read.Span())
	defer cancel()
	r.mu.Lock()
	r.awaitedUntil = r.store.Source.Boot() + 2*awaitTime
	r.mu.Unlock()
	now := r.store.Clock.Last()
	page, err := r.changes(&peerpb.Read{Kind: peerpb.Read_CHANGES, Start: read.Start, End: read.End, From: read.From, MaxItems: 1}, now, false)
	if err != nil || len(page.Events) > 0 || page.Timestamp < uint64(now) || page.Next != nil {
		return &peerpb.Page{Timestamp: uint64(now)}, err
	}
	ctx, stop := context.WithTimeout(ctx, awaitTime)
	defer stop()
	select {
	case <-sub.News:
	case <-ctx.Done():
	}
	return &peerpb.Page{Timestamp: uint64(sub.Due())}, nil
}
