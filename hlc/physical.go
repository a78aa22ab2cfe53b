package hlc

import (
	"math"
	"sync/atomic"
	"time"
)

// reading is a Source's three clocks at one instant.
type reading struct {
	wall       time.Duration // since 1970
	mono, boot time.Duration
}

// read takes a reading. Being descheduled between two of the clocks would look
// like a step, so it tries a few times for an uninterrupted one.
func read(src Source) reading {
	const attempts, uninterrupted = 5, 100 * time.Microsecond
	var best reading
	quickest := time.Duration(math.MaxInt64)
	for i := 0; i < attempts && quickest > uninterrupted; i++ {
		r := reading{mono: src.Mono(), wall: sinceEpoch(src.Wall()), boot: src.Boot()}
		if took := src.Mono() - r.mono; took < quickest {
			best, quickest = r, took
		}
	}
	return best
}

// sinceEpoch clamps t to 250 years from 1970, so that no date, however wrong,
// overflows the arithmetic on offsets.
func sinceEpoch(t time.Time) time.Duration {
	return min(max(t.Sub(time.Unix(0, 0)), 0), 250*365*day)
}

// fromEpoch returns the timestamp of a time counted from 1970.
func fromEpoch(d time.Duration) Timestamp { return pack(d.Milliseconds(), 0) }

// physicalTime is a wall-clock anchor plus monotonic time, so a step of the wall
// clock has no effect on it until it is told to follow.
type physicalTime struct {
	src  Source
	line atomic.Pointer[timeline]

	// bootAnchor is wall minus boot, as last followed. Unlike the rest, it
	// belongs to the one goroutine that follows.
	bootAnchor time.Duration
}

// timeline is physical time between two resets. A reset replaces it whole, so a
// reader that still holds the old anchor cannot raise the new highest.
type timeline struct {
	anchor  atomic.Int64  // a Duration: wall minus mono, as last followed
	highest atomic.Uint64 // the highest Timestamp returned
}

// now stands still rather than go back when the anchor is moved back.
func (p *physicalTime) now() Timestamp {
	line := p.line.Load()
	t := fromEpoch(time.Duration(line.anchor.Load()) + p.src.Mono())
	for {
		highest := line.highest.Load()
		if t <= Timestamp(highest) {
			return Timestamp(highest)
		}
		if line.highest.CompareAndSwap(highest, uint64(t)) {
			return t
		}
	}
}

// gap returns how far following r would move physical time.
func (p *physicalTime) gap(r reading) time.Duration {
	return r.wall - r.mono - time.Duration(p.line.Load().anchor.Load())
}

// step is gap without any time that the machine spent asleep.
func (p *physicalTime) step(r reading) time.Duration { return r.wall - r.boot - p.bootAnchor }

// follow anchors physical time to r's wall clock.
func (p *physicalTime) follow(r reading) { p.anchor(p.line.Load(), r) }

// reset is follow, but lets physical time go back. It discards whatever lead
// built up while the clock was suspended, none of which got into a timestamp.
func (p *physicalTime) reset(r reading) {
	line := new(timeline)
	p.anchor(line, r)
	p.line.Store(line)
}

func (p *physicalTime) anchor(line *timeline, r reading) {
	line.anchor.Store(int64(r.wall - r.mono))
	p.bootAnchor = r.wall - r.boot
}
