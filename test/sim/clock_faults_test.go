package sim

import (
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// maxOffset is the cluster's.
const maxOffset = 500 * time.Millisecond

// climate is how far a seed's clocks go wrong, which decides what is promised.
type climate struct {
	name string
	// skew bounds the error that each clock has from start to end.
	skew   time.Duration
	faults []fault
	wild   wildness
}

// wildness is how many clocks may leave the max offset.
type wildness int

const (
	noneWild wildness = iota
	// oneWild gives the climate's faults to one node, which must not harm the others.
	oneWild
	anyWild
)

// climates take turns, by seed.
var climates = []climate{
	{"any number of clocks beyond the max offset", 150 * time.Millisecond, []fault{
		{"step some clocks far", strike.stepSome, 0},
		{"race some clocks", strike.raceSome, 0},
		{"slow the timers of a node that is cut off", strike.slowTimers, 2 * failover},
		{"crash every node, and set the clocks back", strike.turnBack, 0},
		{"put a machine to sleep", strike.sleep, failover},
	}, anyWild},
	temperate,
	{"one clock beyond the max offset", 40 * time.Millisecond, []fault{
		{"step the wild clock far", strike.stepWild, 0},
		{"race the wild clock", strike.raceWild, 0},
	}, oneWild},
	temperate,
}

var temperate = climate{"clocks within the max offset", 150 * time.Millisecond, []fault{
	{"drift a clock", upsetting(strike.drift), 0},
	{"step a clock", upsetting(strike.step), 0},
	{"put a machine to sleep", upsetting(strike.sleep), failover},
}, noneWild}

// upsetting notes when a fault had its node's clock, which may then leave service.
func upsetting(start func(strike) func()) func(strike) func() {
	return func(s strike) func() {
		from, heal := time.Since(s.began), start(s)
		if heal == nil {
			return nil
		}
		return func() {
			heal()
			s.history.Clocks.Upsets[s.node] = append(s.history.Clocks.Upsets[s.node], period{from, time.Since(s.began)})
		}
	}
}

// prolongUpsets is for the end of a pause, which is when a node meets the steps that were made during it.
func (s strike) prolongUpsets(pausedAt time.Duration) {
	for i, upset := range s.history.Clocks.Upsets[s.node] {
		if upset.End >= pausedAt {
			s.history.Clocks.Upsets[s.node][i].End = time.Since(s.began)
		}
	}
}

// rightOffset is how far ahead of the true time a node's clock belongs.
func (w *world) rightOffset(node int) time.Duration {
	return time.Duration(w.era.Load()) + w.skews[node]
}

// setClock puts a node's wall clock that far from where it belongs.
func (w *world) setClock(node int, off time.Duration) {
	w.logf("the clock of %s is off by %v", w.Config(node).Name, off)
	w.Machines[node].Clock.SetOffset(w.rightOffset(node) + off)
}

// correcting returns the healing of some nodes' clocks.
func (w *world) correcting(nodes ...int) func() {
	return func() {
		for _, i := range nodes {
			w.Machines[i].Clock.SetDrift(Drift{})
			w.setClock(i, 0)
		}
	}
}

// drift stays within the 5% by which a lease lets two clocks' rates differ.
func (s strike) drift() func() {
	rate := pick(s.random, -0.02, 0.02)
	s.Machines[s.node].Clock.SetDrift(Drift{rate, rate})
	return s.correcting(s.node)
}

func (s strike) step() func() {
	s.setClock(s.node, between(s.random, -s.climate.skew, s.climate.skew)-s.skews[s.node])
	return s.correcting(s.node)
}

func (s strike) sleep() func() { return s.pauseAs(true) }

// far returns an offset that is beyond the max offset from every clock that has only its skew.
func (s strike) far() time.Duration {
	furthest := time.Hour
	// The timeline repeats writes under request IDs, which a cluster that leaps past their
	// lifetime may forget. A seed has time for a few leaps.
	if s.timeline && s.climate.wild == anyWild {
		furthest = kvpb.ResultLifetime / 10
	}
	return pick[time.Duration](s.random, -1, 1) * between(s.random, maxOffset+2*s.climate.skew, pick(s.random, time.Second, 3*time.Second, furthest))
}

// race gives a clock a rate that no lease allows for: its wall clock's, its monotonic one's or both.
func (s strike) race(node int) {
	rate := pick(s.random, -0.9, -0.5, 0.5, 1)
	s.setDrift(node, pick(s.random, Drift{rate, rate}, Drift{Wall: rate}, Drift{Monotonic: rate}))
}

func (s strike) setDrift(node int, drift Drift) {
	s.logf("the clocks of %s drift by %+v", s.Config(node).Name, drift)
	s.Machines[node].Clock.SetDrift(drift)
	s.history.Keys.ClocksStrayed = true
}

// onWild runs a fault of the wild clock, unless it has one already.
func (s strike) onWild(start func() (heal func())) func() {
	if s.astray {
		return nil
	}
	s.astray = true
	heal := start()
	return func() {
		heal()
		s.correcting(s.wild)()
		s.astray = false
	}
}

// stepWild leaves every promise in force, since a step that no majority shares is never followed.
func (s strike) stepWild() func() {
	return s.onWild(func() func() {
		from := time.Since(s.began)
		s.setClock(s.wild, s.far())
		return func() { s.history.Clocks.Steps = append(s.history.Clocks.Steps, period{from, time.Since(s.began)}) }
	})
}

func (s strike) raceWild() func() {
	return s.onWild(func() func() {
		s.race(s.wild)
		return s.deafen(s.wild)
	})
}

func (s strike) raceSome() func() {
	nodes := s.some()
	for _, i := range nodes {
		s.race(i)
	}
	hear := s.deafen(nodes[0])
	return func() {
		hear()
		s.correcting(nodes...)()
	}
}

// slowTimers leaves a node with the right time of day, but unable to tell that its leases are over.
func (s strike) slowTimers() func() {
	s.setDrift(s.node, Drift{Monotonic: -0.9})
	hear := s.part(pick(s.random, "in", "both"), s.node)
	return func() {
		hear()
		s.correcting(s.node)()
	}
}

// stepSome steps from one clock to all of them, together or each its own way.
func (s strike) stepSome() func() {
	s.history.Keys.ClocksStrayed = true
	nodes, together, off := s.some(), s.random.IntN(2) == 0, s.far()
	var furthest time.Duration
	era := s.era.Load()
	for _, i := range nodes {
		if !together {
			off = s.far()
		}
		s.setClock(i, off)
		furthest = max(furthest, off)
	}
	return func() {
		// Timestamps cannot be taken back. Rather than wait for long, the others follow.
		if reached := era + int64(furthest); time.Duration(reached-s.era.Load()) > 3*time.Second {
			s.era.Store(reached)
			nodes = s.all()
		}
		s.correcting(nodes...)()
	}
}

// turnBack has the nodes start on clocks that agree, but are behind what they have issued.
func (s strike) turnBack() func() {
	s.history.Keys.ClocksStrayed = true
	nodes, off := s.all(), -s.far().Abs()
	restart := s.crash(nodes...)
	for _, i := range nodes {
		s.setClock(i, off)
	}
	restart()
	return s.correcting(nodes...)
}
