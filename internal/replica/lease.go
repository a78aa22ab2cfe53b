package replica

import (
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

const (
	beatInterval = 25 * time.Millisecond
	// leaseDuration must be the same on every node. Raising it lengthens the
	// outage after a leader dies; lowering it lets a shorter stall cause an election.
	leaseDuration = 750 * time.Millisecond
	// leaseMargin allows for clocks that run at different rates.
	leaseMargin = leaseDuration / 20
)

// All durations below are readings of the local boot clock, which runs on while
// the machine is suspended and ignores the wall clock.

// promise is a replica's word that it will vote for nobody, itself included,
// until both the boot clock has passed until and the hybrid clock has passed
// bound. The first keeps the leader's reads fresh. The second puts every later
// leader's stamps above those reads, whatever the clocks do.
type promise struct {
	until time.Duration
	bound hlc.Timestamp
}

func (p *promise) extend(now time.Duration, bound hlc.Timestamp) {
	p.until, p.bound = max(p.until, now+leaseDuration), max(p.bound, bound)
}

func (p promise) over(now time.Duration, clock hlc.Timestamp) bool {
	return now > p.until && clock > p.bound
}

// grant is an acknowledged beat: when the leader sent it, and its bound.
type grant struct {
	sent  time.Duration
	bound hlc.Timestamp
	// draining is set by a node that wants no leases, and full if its disk is.
	draining, full bool
}

// lease is what a leader has been promised in its term.
type lease struct {
	grants map[uint64]grant // each replica's latest, by Raft ID
	// majority is the newest grant that a majority of the voters has matched.
	majority grant
	anyFull  bool // of the other voters
}

func (l *lease) add(from uint64, g grant, voters []uint64) {
	if l.grants == nil {
		l.grants = map[uint64]grant{}
	}
	if g.sent >= l.grants[from].sent {
		l.grants[from] = g
	}
	l.recount(voters)
}

// recount must also follow each change of the voters.
func (l *lease) recount(voters []uint64) {
	sent, bounds := make([]time.Duration, 0, 8), make([]hlc.Timestamp, 0, 8)
	l.anyFull = false
	for _, id := range voters {
		g := l.grants[id]
		sent, bounds, l.anyFull = append(sent, g.sent), append(bounds, g.bound), l.anyFull || g.full
	}
	slices.Sort(sent)
	slices.Sort(bounds)
	middle := (len(voters) - 1) / 2
	l.majority = grant{sent: sent[middle], bound: bounds[middle]}
}

// covers reports whether the leader may serve a read at ts now. Time counts from
// when the beat was sent, which is before any promise was made.
func (l *lease) covers(now time.Duration, ts hlc.Timestamp) bool {
	return ts <= l.majority.bound && now < l.majority.sent+leaseDuration-leaseMargin
}
