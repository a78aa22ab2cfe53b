package replica

import (
	"cmp"
	"sync/atomic"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Holds keeps the oldest timestamp that has been in use during this period or the last.
// A reader renews its hold with each page, so one that has gone leaves nothing behind.
type Holds struct{ current, previous atomic.Uint64 }

// Hold notes that a timestamp is in use.
func (h *Holds) Hold(ts hlc.Timestamp) {
	for old := h.current.Load(); (old == 0 || uint64(ts) < old) && !h.current.CompareAndSwap(old, uint64(ts)); old = h.current.Load() {
	}
}

// Age begins a new period.
func (h *Holds) Age() {
	h.previous.Store(h.current.Load())
	h.previous.Store(h.current.Swap(0)) // in two steps, so that no hold is ever in neither
}

// Oldest returns the oldest timestamp in use, or hlc.Max.
func (h *Holds) Oldest() hlc.Timestamp {
	return min(cmp.Or(hlc.Timestamp(h.current.Load()), hlc.Max), cmp.Or(hlc.Timestamp(h.previous.Load()), hlc.Max))
}
