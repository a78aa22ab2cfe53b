package hlc

import (
	"sync/atomic"
	"time"
)

// Source is a machine's clocks. Mono and Boot count from arbitrary origins and
// never go back. All methods must be safe for concurrent use.
type Source interface {
	// Wall is the time of day. It can step either way.
	Wall() time.Time
	// Mono is the cheap monotonic clock. It may stop while the machine sleeps.
	Mono() time.Duration
	// Boot is a monotonic clock that also counts the time spent asleep.
	Boot() time.Duration
}

// System returns this machine's clocks.
func System() Source { return system{} }

type system struct{}

var monoOrigin = time.Now()

// Wall drops the monotonic reading, which would hide steps from Time.Sub.
func (system) Wall() time.Time { return time.Now().Round(0) }

func (system) Mono() time.Duration { return time.Since(monoOrigin) }

// Skewed is a Source whose wall clock is wrong by a chosen amount.
type Skewed struct {
	Source
	skew atomic.Int64
}

// NewSkewed returns src with its wall clock shifted by skew.
func NewSkewed(src Source, skew time.Duration) *Skewed {
	s := &Skewed{Source: src}
	s.SetSkew(skew)
	return s
}

// SetSkew replaces the shift, which steps the wall clock.
func (s *Skewed) SetSkew(skew time.Duration) { s.skew.Store(int64(skew)) }

// Skew returns the current shift.
func (s *Skewed) Skew() time.Duration { return time.Duration(s.skew.Load()) }

// Wall returns the shifted time of day.
func (s *Skewed) Wall() time.Time { return s.Source.Wall().Add(s.Skew()) }
