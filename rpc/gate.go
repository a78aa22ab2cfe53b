package rpc

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	// Go has no priorities, so a beat waits for a processor behind every call that is ready
	// to run. With many more than gateCalls of them, a busy leader loses its lease.
	gateCalls = 1536
	gateBytes = 96 << 20
	// gateTime is how long a frame's calls wait for room, while their stream is not read.
	// Refusing them at once would have a node spend its time on their retries.
	gateTime = 500 * time.Millisecond
	// drainTime follows a wait in vain. The frames that have queued meanwhile do not wait again.
	drainTime = gateTime / 10
)

// ErrOverloaded refuses a call that a [Gate] has no room for.
var ErrOverloaded = kvpb.Unavailable("the node is overloaded: too many calls are under way")

// Gate bounds the calls that are under way, however many connections they come from.
type Gate struct{ room *semaphore.Weighted }

// NewGate returns a gate with nothing under way.
func NewGate() *Gate { return &Gate{semaphore.NewWeighted(gateBytes)} }

// toll is the share of a gate that some calls take, given their bytes in all.
func toll(calls, bytes int) int64 { return int64(calls)*(gateBytes/gateCalls) + int64(bytes) }

// Enter reports whether there is room, at once, for a request of a size.
func (g *Gate) Enter(size int) bool { return g.room.TryAcquire(toll(1, size)) }

// Leave follows an Enter that succeeded.
func (g *Gate) Leave(size int) { g.room.Release(toll(1, size)) }

// Admission puts a stream's calls through a gate. The zero value has none.
type Admission[Req Message] struct {
	Gate *Gate
	// Exempt picks the calls that take no room: those that mostly sleep, and those that
	// others wait for.
	Exempt func(Req) bool
	// Refusal answers any other call that finds none.
	Refusal Message
}

// pass is what one stream holds of a gate. Without a gate it admits everything.
type pass struct {
	gate *Gate
	held atomic.Int64
	// stalls counts the answers that wait for the client to read. Meanwhile the stream holds
	// nothing, so that it keeps nobody else out, and only its own budget bounds it.
	stalls atomic.Int32
}

// enter waits for room, unless the deadline has passed. The first wait sets that, and
// it lapses after drainTime.
func (p *pass) enter(ctx context.Context, toll int64, deadline *time.Time) bool {
	if p.gate == nil {
		return true
	}
	if !p.gate.room.TryAcquire(toll) {
		if time.Since(*deadline) > drainTime {
			*deadline = time.Now().Add(gateTime)
		}
		ctx, cancel := context.WithDeadline(ctx, *deadline)
		defer cancel()
		if p.gate.room.Acquire(ctx, toll) != nil {
			return false
		}
	}
	if p.held.Add(toll); p.stalls.Load() > 0 {
		p.leave(gateBytes)
	}
	return true
}

// leave gives back a toll, or all that is held if that is less.
func (p *pass) leave(toll int64) {
	for held := p.held.Load(); held > 0 && toll > 0; held = p.held.Load() {
		if n := min(toll, held); p.held.CompareAndSwap(held, held-n) {
			p.gate.room.Release(n)
			return
		}
	}
}

// stall waits for room in the stream's outbox, and reports false if ctx ends first.
func (p *pass) stall(ctx context.Context, room <-chan struct{}) bool {
	p.stalls.Add(1)
	defer p.stalls.Add(-1)
	p.leave(gateBytes)
	select {
	case <-room:
		return true
	case <-ctx.Done():
		return false
	}
}
