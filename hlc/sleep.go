package hlc

import (
	"sync/atomic"
	"time"
)

// sleep spares most readings of the boot clock their system call, which can cost as much
// as the rest of a get. That clock's lead over the monotonic one grows only while the
// machine sleeps, and the wall clock's lead then grows with it.
type sleep struct{ last atomic.Pointer[leads] }

// leads are those of the other clocks over the monotonic one, as of a reading.
type leads struct{ mono, wall, boot time.Duration }

const (
	// leadsLast bounds the harm of a step back that exactly hides a sleep.
	leadsLast = time.Millisecond
	// leadSlack is more than the time between the two halves of a reading, and a small part
	// of any lease's margin.
	leadSlack = 50 * time.Microsecond
)

// boot returns the boot clock at the moment when the others read wall and mono. It never
// goes back, and is behind src's by no more than twice the slack.
func (s *sleep) boot(src Source, wall, mono time.Duration) time.Duration {
	last := s.last.Load()
	if last != nil && mono-last.mono < leadsLast && (wall-mono-last.wall).Abs() < leadSlack {
		return mono + last.boot
	}
	for {
		before, boot := src.Mono(), src.Boot()
		next := &leads{mono: mono, wall: wall - mono, boot: boot - src.Mono()}
		if boot-before-next.boot > leadSlack {
			continue // it was interrupted, so the lead may be far too low
		}
		if last = s.last.Load(); last != nil {
			next.boot = max(next.boot, last.boot)
		}
		if s.last.CompareAndSwap(last, next) {
			return mono + next.boot
		}
	}
}
