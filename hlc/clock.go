package hlc

import (
	"errors"
	"sync/atomic"
	"time"
)

// The reasons for which a [Clock] refuses to give a timestamp.
var (
	// ErrTooFarAhead means that a received timestamp was more than the max offset
	// ahead of physical time. Drop the message that carried it.
	ErrTooFarAhead = errors.New("timestamp is more than the max offset ahead of this node's clock")

	// ErrSuspended means that the node is starting, has taken itself out of
	// service or has stopped. Use another node; [Monitor.Status] gives the reason.
	ErrSuspended = errors.New("clock is out of service")

	// ErrMarkBehind means that the timestamp would pass the durable high-water
	// mark. Retry shortly: it lasts only while the disk stalls or fails.
	ErrMarkBehind = errors.New("clock's high-water mark has not reached the disk")

	// ErrCounterFull means that the last millisecond within the max offset has no
	// timestamps left. Retry once physical time has moved on.
	ErrCounterFull = errors.New("clock's counter is full at the max offset")
)

// Clock is a hybrid logical clock. It is safe for concurrent use, and never
// blocks. These always hold:
//
//  1. Each timestamp issued is above all that were issued or accepted before.
//  2. Neither a message nor a full counter takes the clock to a millisecond more
//     than the max offset ahead of physical time.
//  3. No timestamp issued is above the mark.
type Clock struct {
	physical  func() Timestamp
	maxOffset time.Duration

	last      atomic.Uint64 // a Timestamp; only rises
	mark      atomic.Uint64 // a Timestamp that a restart is sure to begin above
	suspended atomic.Bool
}

// NewClock returns a clock that trusts physical and remembers nothing across
// restarts. For one that is checked against its peers, see [NewMonitor].
func NewClock(physical func() Timestamp, maxOffset time.Duration) *Clock {
	c := &Clock{physical: physical, maxOffset: maxOffset}
	c.mark.Store(uint64(Max))
	return c
}

// Now issues a timestamp for a local event or an outgoing message.
func (c *Clock) Now() (Timestamp, error) { return c.Update(0) }

// Update accepts a timestamp from another clock, and issues one above it. If
// that timestamp is refused, the clock is unchanged.
func (c *Clock) Update(received Timestamp) (Timestamp, error) {
	if c.suspended.Load() {
		return 0, ErrSuspended
	}
	physical := c.physical()
	// The limit follows physical time. If it followed the clock, a series of
	// messages could ratchet the clock ahead without bound.
	limit := physical.Add(c.maxOffset) | MaxCounter
	if received > limit {
		return 0, ErrTooFarAhead
	}
	for {
		last := c.last.Load()
		floor := max(Timestamp(last), received)
		if floor >= limit && floor.Counter() == MaxCounter {
			return 0, ErrCounterFull
		}
		next := max(floor+1, physical)
		if next > Timestamp(c.mark.Load()) {
			return 0, ErrMarkBehind
		}
		if !c.last.CompareAndSwap(last, uint64(next)) {
			continue
		}
		// Whoever suspends the clock and then reads Last must see every timestamp
		// that got out: a clean stop lowers the mark to that reading.
		if c.suspended.Load() {
			return 0, ErrSuspended
		}
		return next, nil
	}
}

// Physical returns physical time, which no message affects. On a monitor's
// clock it never goes back from one in-service reading to the next; out of
// service it is not to be trusted.
func (c *Clock) Physical() Timestamp { return c.physical() }

// Last returns the highest timestamp issued, without issuing another. After a
// restart it begins at the stored mark.
func (c *Clock) Last() Timestamp { return Timestamp(c.last.Load()) }

// MaxOffset returns how far apart clocks are assumed to be, at most.
func (c *Clock) MaxOffset() time.Duration { return c.maxOffset }
