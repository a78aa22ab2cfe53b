package replica

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// turnTime is how long a call waits for a lock or its turn. It outlasts the
// recovery of a lock, and keeps callers from piling up behind one that is stuck.
const turnTime = 3 * time.Second

// claim is a place in a leader's queue for keys. Claims decide only who goes first,
// so nothing is lost when a leader forgets them. Whoever waits for one is younger
// than it, so no two wait for each other.
//
// A command that met a lock claims its keys against younger prepares. A
// transaction that has had conflicts reserves its keys against all younger writers.
type claim struct {
	age      uint64
	keys     kvpb.Spans
	reserved bool
	gone     chan struct{}
}

func (t *tenure) addClaim(age uint64, keys kvpb.Spans, reserved bool) *claim {
	c := &claim{age, keys, reserved, make(chan struct{})}
	t.claims = append(t.claims, c)
	return c
}

func (t *tenure) release(match func(*claim) bool) {
	t.claims = slices.DeleteFunc(t.claims, func(c *claim) bool {
		if !match(c) {
			return false
		}
		close(c.gone)
		return true
	})
}

func (t *tenure) dropClaims() { t.release(func(*claim) bool { return true }) }

func (t *tenure) unreserve(age uint64) {
	t.release(func(c *claim) bool { return c.reserved && c.age == age })
}

// ahead returns the youngest claim that is older than age and matches, or nil.
// Waiting for that one wakes a queue one at a time.
func (t *tenure) ahead(age uint64, match func(*claim) bool) (next *claim) {
	for _, c := range t.claims {
		if c.age < age && (next == nil || c.age > next.age) && match(c) {
			next = c
		}
	}
	return next
}

// inWay returns a claim that a command must let go first, or nil.
func (t *tenure) inWay(cmd *peerpb.Command, age uint64) *claim {
	if len(t.claims) == 0 {
		return nil
	}
	footprint := cmd.Footprint()
	return t.ahead(age, func(c *claim) bool {
		if c.reserved {
			return c.keys.Overlaps(footprint.Writes)
		}
		return cmd.Prepares() && footprint.Conflicts(peerpb.Footprint{Writes: c.keys})
	})
}

// unclaim gives up claims, if they are still held.
func (r *Replica) unclaim(match func(*claim) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tenure != nil {
		r.tenure.release(match)
	}
}

// reserve waits for a transaction's turn at the keys of a read, and then keeps it
// for the time that the read names.
func (r *Replica) reserve(ctx context.Context, read *peerpb.Read) error {
	var own *claim
	giveUp := func() { r.unclaim(func(c *claim) bool { return c == own }) }
	for {
		r.mu.Lock()
		var next *claim
		_, err := r.admit()
		if t := r.tenure; err == nil {
			if !slices.Contains(t.claims, own) {
				own = t.addClaim(read.Age, kvpb.Spans{read.Span()}, true)
			}
			next = t.ahead(own.age, func(c *claim) bool { return c.reserved && c.keys.Overlaps(own.keys) })
		}
		if r.mu.Unlock(); err == nil && next == nil {
			time.AfterFunc(min(time.Duration(read.ReserveMs)*time.Millisecond, kvpb.MaxReservation), giveUp)
			return nil
		}
		if err == nil {
			err = r.waitFor(ctx, next.gone)
		}
		if err != nil {
			giveUp()
			return err
		}
	}
}

// waitFor waits until a lock or a claim is gone.
func (r *Replica) waitFor(ctx context.Context, gone <-chan struct{}) error {
	timer := time.NewTimer(turnTime)
	defer timer.Stop()
	select {
	case <-gone:
		return nil
	case <-timer.C:
	case <-ctx.Done():
	case <-r.store.ctx.Done():
	}
	return kvpb.Unavailable("range %d: another transaction holds the keys", r.rangeID)
}
