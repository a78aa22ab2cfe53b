package hlc

import (
	"slices"
	"time"
)

const (
	// maxPeaks bounds the history of the fastest clock. Merging peaks only overstates ages.
	maxPeaks = 16
	// The clock that is furthest ahead may still run slow, by up to one part in slowShare.
	slowShare = 20
)

// peak says that no clock in service read more than the boot clock plus offset
// since it issued any timestamp at or below until.
type peak struct {
	until  Timestamp
	offset time.Duration
}

// peaks is the history of the fastest clock: offsets fall as until rises, and the
// last until is Max. A clock that was fast and is now corrected or gone has left
// timestamps that look younger than they are, so the present lead is not enough.
type peaks []peak

// with returns the history after a new measurement.
func (p peaks) with(boot, offset time.Duration) peaks {
	p = slices.DeleteFunc(slices.Clone(p), func(old peak) bool { return old.offset <= offset })
	if n := len(p); n > 0 && p[n-1].until == Max {
		p[n-1].until = fromEpoch(boot + p[n-1].offset + time.Millisecond)
	}
	if len(p) == maxPeaks {
		closest := 0
		for i := range len(p) - 1 {
			if p[i].offset-p[i+1].offset < p[closest].offset-p[closest+1].offset {
				closest = i
			}
		}
		p[closest].until = max(p[closest].until, p[closest+1].until)
		p = slices.Delete(p, closest+1, closest+2)
	}
	return append(p, peak{Max, offset})
}

// latest returns what the fastest clock since ts would read now, or 0 with no history.
func (p peaks) latest(ts Timestamp, boot time.Duration) Timestamp {
	if i := slices.IndexFunc(p, func(p peak) bool { return ts <= p.until }); i >= 0 {
		return fromEpoch(boot + p[i].offset)
	}
	return 0
}

// Age returns an upper bound, in whole milliseconds, on the time since any node
// issued a timestamp above ts. So data as of ts misses no write that is older.
// It counts from the fastest clock, measurement error included.
func (m *Monitor) Age(ts Timestamp) time.Duration {
	latest := max(m.clock.Last(), m.peaks.Load().latest(ts, m.cfg.Source.Boot()))
	age := max(0, latest.Add(time.Millisecond).Sub(ts)) // latest was rounded down
	return age + min((age/slowShare+time.Millisecond-1).Truncate(time.Millisecond), m.cfg.MaxOffset)
}

// trackFastest extends the history. What other clocks did while this node was out
// of service is unknown, but for the max offset.
func (m *Monitor) trackFastest(peers []uint64, wasOpen bool) {
	last := m.clock.Last()
	// In this order, a delay between the two readings can only add to the offset.
	boot := m.cfg.Source.Boot()
	own := sinceEpoch(m.clock.Physical().Time()) + time.Millisecond - boot
	fastest, limit := own, own+m.cfg.MaxOffset
	for _, node := range peers {
		if m.cfg.Removed != nil && m.cfg.Removed(node) {
			continue
		}
		// A silent member's last sample stands.
		if s, ok := m.sample(node); ok {
			fastest = max(fastest, min(limit, s.latestWall(boot)-boot))
		} else {
			fastest = limit
		}
	}
	history := m.peaks.Load().with(boot, fastest)
	// A stamp from beyond every measurement shows that some clock has moved unseen.
	if !wasOpen || last.Sub(history.latest(last, boot)) > time.Millisecond {
		history = history.with(boot, limit).with(boot, fastest)
	}
	m.peaks.Store(&history)
}
