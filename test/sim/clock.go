package sim

import (
	"sync"
	"time"
)

// Clock is one machine's hlc.Source: the bubble's time, gone wrong.
type Clock struct {
	mu     sync.Mutex
	since  time.Time     // when the drift last changed
	mono   time.Duration // the reading then
	origin time.Time     // the wall clock at a reading of 0
	drift  float64
}

// NewClock returns a clock that is right.
func NewClock() *Clock {
	now := time.Now()
	// No machine has just booted when a node starts on it.
	return &Clock{since: now, mono: time.Hour, origin: now.Add(-time.Hour).Round(0)}
}

// SetDrift makes all the machine's clocks gain that fraction, or lose it if negative.
func (c *Clock) SetDrift(drift float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mono, c.since, c.drift = c.read(), time.Now(), drift
}

// SetOffset steps the wall clock to that far ahead of the true time.
func (c *Clock) SetOffset(offset time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.origin = time.Now().Add(offset - c.read()).Round(0)
}

func (c *Clock) read() time.Duration {
	passed := time.Since(c.since)
	return c.mono + passed + time.Duration(float64(passed)*c.drift)
}

// Wall returns the time of day.
func (c *Clock) Wall() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.origin.Add(c.read())
}

// Mono drifts, but never steps.
func (c *Clock) Mono() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read()
}

// Boot is Mono, since these machines never sleep.
func (c *Clock) Boot() time.Duration { return c.Mono() }
