package rpc

import (
	"context"
	"runtime"
	"sync"
)

// batchBytes is where a batch is cut. One larger item travels alone.
const batchBytes = 1 << 20

// Outbox is a bounded queue from many producers to one sender, which takes
// whatever has gathered as a batch. It needs no timer.
type Outbox[T any] struct {
	// Prompt, set before the first use, gives up batching so as not to queue behind other work.
	Prompt bool

	limit int
	ready chan struct{} // signalled when the queue stops being empty

	mu    sync.Mutex // guards the rest
	items []T
	sizes []int
	bytes int
	room  chan struct{} // closed when a batch leaves; nil unless a producer waits
}

// NewOutbox returns an outbox that is full from limit bytes on.
func NewOutbox[T any](limit int) *Outbox[T] {
	return &Outbox[T]{limit: limit, ready: make(chan struct{}, 1)}
}

// Offer queues an item unless the outbox is full. If it is, Offer returns a
// channel that closes when there may be room again; otherwise nil.
func (o *Outbox[T]) Offer(item T, size int) (full <-chan struct{}) {
	const overhead = 32 // so that empty items fill it too
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes >= o.limit {
		if o.room == nil {
			o.room = make(chan struct{})
		}
		return o.room
	}
	o.items, o.sizes = append(o.items, item), append(o.sizes, size+overhead)
	o.bytes += size + overhead
	if len(o.items) == 1 {
		o.signal()
	}
	return nil
}

func (o *Outbox[T]) signal() {
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// Take waits for a batch, and appends it to into[:0].
func (o *Outbox[T]) Take(ctx context.Context, into []T) ([]T, error) {
	select {
	case <-o.ready:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// The first producer wakes this goroutine ahead of all the others. Yielding
	// once lets them in, and costs a lone producer nothing.
	if !o.Prompt {
		runtime.Gosched()
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	n, bytes := 0, 0
	for n < len(o.items) && (n == 0 || bytes+o.sizes[n] <= batchBytes) {
		bytes += o.sizes[n]
		n++
	}
	clear(into)
	into = append(into[:0], o.items[:n]...)
	left := copy(o.items, o.items[n:])
	clear(o.items[left:])
	o.items, o.sizes = o.items[:left], o.sizes[:copy(o.sizes, o.sizes[n:])]
	o.bytes -= bytes
	if left > 0 {
		o.signal()
	}
	if o.room != nil {
		close(o.room)
		o.room = nil
	}
	return into, nil
}
