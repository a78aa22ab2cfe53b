// Package feed tells a node's watches when there may be something new for them. It
// carries no events: a watch reads those from its ranges, at its own pace, so one that
// is slow costs nothing here.
package feed

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rdleal/intervalst/interval"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Hub holds the subscriptions. Finding those of a key does not look at the others.
type Hub struct {
	mu       sync.RWMutex // guards prefixes, and the sets in the tree
	spans    *interval.SearchTree[subscribers, string]
	prefixes prefixes
}

type subscribers map[*Subscription]struct{}

// NewHub returns a hub with no subscriptions.
func NewHub() *Hub {
	return &Hub{
		spans:    interval.NewSearchTreeWithOptions[subscribers](strings.Compare, interval.TreeWithIntervalPoint()),
		prefixes: prefixes{spans: map[string]int{}, ofSize: map[int]int{}},
	}
}

// beyond sorts after every key.
var beyond = strings.Repeat("\xff", kvpb.MaxKeyBytes+2)

// closed returns a span as an interval with both its ends. The extra key is harmless.
func closed(span *kvpb.Span) (start, end string) {
	if len(span.GetEnd()) == 0 {
		return string(span.GetStart()), beyond
	}
	return string(span.Start), string(span.End)
}

// Subscription is one watch's.
type Subscription struct {
	// News has a value after Due has risen.
	News      chan struct{}
	due, told atomic.Uint64
}

// Due returns the timestamp up to which the watch should look.
func (s *Subscription) Due() hlc.Timestamp { return hlc.Timestamp(s.due.Load()) }

// Told returns the highest timestamp at which this node's replicas may have been written.
func (s *Subscription) Told() hlc.Timestamp { return hlc.Timestamp(s.told.Load()) }

// Tell raises Told and Due.
func (s *Subscription) Tell(ts hlc.Timestamp) {
	raise(&s.told, ts)
	s.prod(ts)
}

func (s *Subscription) prod(ts hlc.Timestamp) {
	raise(&s.due, ts)
	select {
	case s.News <- struct{}{}:
	default:
	}
}

func raise(mark *atomic.Uint64, to hlc.Timestamp) {
	for old := mark.Load(); old < uint64(to) && !mark.CompareAndSwap(old, uint64(to)); old = mark.Load() {
	}
}

// Subscribe returns a subscription to a span, which lasts until cancel is called.
func (h *Hub) Subscribe(span *kvpb.Span) (_ *Subscription, cancel func()) {
	s := &Subscription{News: make(chan struct{}, 1)}
	start, end := closed(span)
	h.mu.Lock()
	defer h.mu.Unlock()
	set, found := h.spans.Find(start, end)
	if !found {
		set = subscribers{}
		_ = h.spans.Insert(start, end, set) // a span's end is never before its start
	}
	set[s] = struct{}{}
	h.prefixes.count(span, 1)
	return s, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.prefixes.count(span, -1)
		if delete(set, s); len(set) == 0 {
			_ = h.spans.Delete(start, end) // likewise
		}
	}
}

// Watched reports whether any subscription touches a span.
func (h *Hub) Watched(span *kvpb.Span) bool {
	if h.spans.IsEmpty() {
		return false
	}
	_, found := h.spans.AnyIntersection(closed(span))
	return found
}

// Tell tells the subscriptions to a key of a timestamp, and reports whether there are any.
func (h *Hub) Tell(key []byte, ts hlc.Timestamp) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if !h.prefixes.mayHold(key) {
		return false
	}
	k := string(key)
	return h.each(k, k, func(s *Subscription) { s.Tell(ts) })
}

// TellAll tells those that touch a span.
func (h *Hub) TellAll(span *kvpb.Span, ts hlc.Timestamp) {
	h.all(span, func(s *Subscription) { s.Tell(ts) })
}

// ProdAll raises only their Due, which costs none of them a search on disk.
func (h *Hub) ProdAll(span *kvpb.Span, ts hlc.Timestamp) {
	h.all(span, func(s *Subscription) { s.prod(ts) })
}

func (h *Hub) all(span *kvpb.Span, do func(*Subscription)) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	start, end := closed(span)
	h.each(start, end, do)
}

func (h *Hub) each(start, end string, do func(*Subscription)) bool {
	sets, found := h.spans.AllIntersections(start, end)
	for _, set := range sets {
		for s := range set {
			do(s)
		}
	}
	return found
}
