package sim

import (
	"sync"
	"time"
)

// Clock is one machine's hlc.Source: the bubble's time, gone wrong.
type Clock struct {
	mu     sync.Mutex
	since  time.Time // when the clocks last read from
	from   readings
	drift  Drift
	frozen *readings // what a paused machine goes on reading
}

type readings struct {
	wall       time.Time
	mono, boot time.Duration
}

// Drift is the fraction that a machine's clocks gain, or lose if it is negative.
type Drift struct{ Wall, Monotonic float64 }

// NewClock returns a clock that is right.
func NewClock() *Clock {
	now := time.Now()
	// No machine has just booted when a node starts on it.
	return &Clock{since: now, from: readings{now.Round(0), time.Hour, time.Hour}}
}

// SetDrift changes the clocks' rates from now on.
func (c *Clock) SetDrift(drift Drift) { c.change(func() { c.drift = drift }) }

// SetOffset steps the wall clock to that far ahead of the true time.
func (c *Clock) SetOffset(offset time.Duration) {
	c.change(func() { c.from.wall = c.since.Add(offset).Round(0) })
}

// Freeze hides the passing of time from the machine until [Clock.Thaw].
func (c *Clock) Freeze() { c.change(func() { c.frozen = new(c.from) }) }

// Thaw lets the clocks jump to where they would have been. If the machine was asleep,
// Mono goes on from where it stopped.
func (c *Clock) Thaw(asleep bool) {
	c.change(func() {
		if asleep {
			c.from.mono = c.frozen.mono
		}
		c.frozen = nil
	})
}

// change brings from up to the present, for edit to work on.
func (c *Clock) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.from, c.since = c.running(), time.Now()
	edit()
}

func (c *Clock) running() readings {
	passed := time.Since(c.since)
	gained := func(drift float64) time.Duration { return passed + time.Duration(float64(passed)*drift) }
	steady := gained(c.drift.Monotonic)
	return readings{c.from.wall.Add(gained(c.drift.Wall)), c.from.mono + steady, c.from.boot + steady}
}

func (c *Clock) read() readings {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen != nil {
		return *c.frozen
	}
	return c.running()
}

// Wall returns the time of day.
func (c *Clock) Wall() time.Time { return c.read().wall }

// Mono drifts, but never goes back.
func (c *Clock) Mono() time.Duration { return c.read().mono }

// Boot is Mono, and the time spent asleep.
func (c *Clock) Boot() time.Duration { return c.read().boot }
