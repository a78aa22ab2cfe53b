package hlc

import (
	"fmt"
	"time"
)

// sampleLifetime is how long a sample counts as evidence: several probes long,
// so that losing a few changes nothing.
const sampleLifetime = 2 * time.Second

// Threshold returns how far apart clocks may be and still agree: 80% of the max
// offset. The rest is room for the error of measuring.
func Threshold(maxOffset time.Duration) time.Duration { return maxOffset - slowestRoundTrip(maxOffset) }

// slowestRoundTrip is the longest round trip that counts as evidence. A sample
// can hide as much disagreement as its round trip.
func slowestRoundTrip(maxOffset time.Duration) time.Duration { return maxOffset / 5 }

// Sample is a peer's wall clock, read at some moment between two readings of the
// local [Source.Boot]. It does not involve the local wall clock, so a step of
// that clock is judged at once against samples taken before.
type Sample struct {
	Wall           time.Time
	Sent, Received time.Duration
}

// Offset is how far a peer's wall clock is ahead of the local one.
type Offset struct {
	Node   uint64
	Offset time.Duration // peer minus self
	Error  time.Duration // the true offset is within this much, either way
	Age    time.Duration // since the sample was received
	Fresh  bool          // recent and precise enough to count as evidence
}

// String returns a form such as "node 2: +150ms ±1ms".
func (o Offset) String() string {
	s := fmt.Sprintf("node %d: %s ±%v", o.Node, signed(o.Offset), o.Error.Round(time.Microsecond))
	if !o.Fresh {
		s += fmt.Sprintf(" (%v old, not counted)", o.Age.Round(time.Millisecond))
	}
	return s
}

// signed prints d to the millisecond, always with its sign.
func signed(d time.Duration) string {
	d = d.Round(time.Millisecond)
	if d < 0 {
		return d.String()
	}
	return "+" + d.String()
}

// Offset compares the sample with src's wall clock as it is now. It leaves Node
// zero, and Fresh reflects age alone: a [Monitor], which knows the max offset,
// also discounts slow round trips.
func (s Sample) Offset(src Source) Offset { return s.offsetAt(read(src)) }

func (s Sample) offsetAt(r reading) Offset {
	halfTrip := s.roundTrip() / 2
	age := max(r.boot-s.Received, 0)
	return Offset{
		Offset: s.latestWall(r.boot) - halfTrip - r.wall,
		Error:  halfTrip,
		Age:    age,
		Fresh:  age <= sampleLifetime,
	}
}

func (s Sample) roundTrip() time.Duration { return s.Received - s.Sent }

// latestWall returns the most that the peer's wall clock can read at boot,
// counted from 1970, unless it has stepped or drifted since.
func (s Sample) latestWall(boot time.Duration) time.Duration {
	return sinceEpoch(s.Wall) + boot - s.Sent
}
