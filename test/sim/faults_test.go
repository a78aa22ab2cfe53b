package sim

import (
	"context"
	"net/netip"
	"slices"
	"time"
)

// fault is one way to disturb the cluster. Its heal is nil if there is nothing to undo.
type fault struct {
	name  string
	start func(strike) (heal func())
}

var faults = []fault{
	{"partition", strike.partition},
	{"cut random directions", strike.cutDirections},
	{"delay", strike.delay},
	{"lose and duplicate packets", strike.garblePackets},
	{"reset connections", strike.reset},
	{"crash a node", func(s strike) func() { return s.crash(s.node) }},
	{"crash every node", func(s strike) func() { return s.crash(s.random.Perm(len(s.Machines))...) }},
	{"fail syncs", strike.failSyncs},
	{"stall syncs", strike.stallSyncs},
	{"drift a clock", strike.drift},
	{"step a clock", strike.step},
	{"step the wild clock far", strike.stepFar},
	{"split", strike.split},
	{"transfer a lease", strike.transfer},
	{"add a node, or decommission one", strike.changeMembers},
}

// disturb edits each direction, between nodes or clients, that choose picks. Healing
// also ends an overlapping fault of the same kind in those directions.
func (s strike) disturb(choose func(from, to netip.Addr) bool, do, undo func(*Link)) (heal func()) {
	machines := slices.Clone(s.clientIPs)
	for _, m := range s.Machines {
		machines = append(machines, m.IP)
	}
	var chosen []direction
	for _, from := range machines {
		for _, to := range machines {
			if from != to && choose(from, to) {
				chosen = append(chosen, direction{from, to})
				s.Network.Change(from, to, do)
			}
		}
	}
	return func() {
		for _, d := range chosen {
			s.Network.Change(d.from, d.to, undo)
		}
	}
}

func (s strike) cut(choose func(from, to netip.Addr) bool) func() {
	return s.disturb(choose, func(l *Link) { l.Cut = true }, func(l *Link) { l.Cut = false })
}

// partition parts a minority from the other nodes, one way or both. Clients still
// reach both sides, which is what tempts an old leader.
func (s strike) partition() func() {
	minority := map[netip.Addr]bool{s.Machines[s.node].IP: true}
	if len(s.Machines) >= 5 {
		minority[pick(s.random, s.Machines...).IP] = true
	}
	ways := pick(s.random, "in", "out", "both", "both")
	s.logf("cutting %v: %s", minority, ways)
	return s.cut(func(from, to netip.Addr) bool {
		if slices.Contains(s.clientIPs, from) || slices.Contains(s.clientIPs, to) {
			return false
		}
		return minority[from] && !minority[to] && ways != "in" || minority[to] && !minority[from] && ways != "out"
	})
}

func (s strike) cutDirections() func() {
	return s.cut(func(_, _ netip.Addr) bool { return s.random.IntN(5) == 0 })
}

func (s strike) half(_, _ netip.Addr) bool { return s.random.IntN(2) == 0 }

func (s strike) delay() func() {
	delay := pick(s.random, 10*time.Millisecond, 80*time.Millisecond, 600*time.Millisecond)
	return s.disturb(s.half, func(l *Link) { l.Delay = delay }, func(l *Link) { l.Delay = 0 })
}

func (s strike) garblePackets() func() {
	return s.disturb(s.half, func(l *Link) { l.Loss, l.Duplication = 0.5, 0.5 }, func(l *Link) { l.Loss, l.Duplication = 0, 0 })
}

func (s strike) reset() func() {
	s.Network.Reset(s.Machines[s.node].IP)
	return nil
}

func (s strike) crash(nodes ...int) func() {
	nodes = slices.DeleteFunc(nodes, func(i int) bool { return s.down[i] })
	s.Kill(s.random, s.random.IntN(2) == 0, nodes...)
	for _, i := range nodes {
		s.down[i] = true
	}
	return func() {
		for _, i := range nodes {
			s.Restart(i)
			delete(s.down, i)
		}
	}
}

// failSyncs stops the node at its next write to the log, and supervise restarts it.
func (s strike) failSyncs() func() {
	disk := s.Machines[s.node].Disk
	disk.SetFailing(true)
	return func() { disk.SetFailing(false) }
}

func (s strike) stallSyncs() func() {
	s.Machines[s.node].Disk.Stall(s.lasts)
	return nil
}

// drift stays within the 5% by which a lease lets two clocks' rates differ.
func (s strike) drift() func() {
	clock := s.Machines[s.node].Clock
	clock.SetDrift(pick(s.random, -0.02, 0.02))
	return func() {
		clock.SetDrift(0)
		clock.SetOffset(0)
	}
}

// step keeps the clocks within the max offset of each other.
func (s strike) step() func() { return s.stepWithin(s.node, 150*time.Millisecond) }

func (s strike) stepFar() func() {
	return s.stepWithin(s.wild, pick(s.random, time.Second, time.Hour))
}

func (s strike) stepWithin(node int, most time.Duration) func() {
	clock, offset := s.Machines[node].Clock, between(s.random, -most, most)
	s.logf("the clock of %s is off by %v", s.Config(node).Name, offset)
	clock.SetOffset(offset)
	return func() { clock.SetOffset(0) }
}

// errand makes an admin's call in the background. Other faults may well defeat it.
func errand[T any](s strike, what string, call func(context.Context) (T, error)) {
	s.errands.Go(func() {
		ctx, cancel := context.WithTimeout(s.t.Context(), 3*time.Second)
		defer cancel()
		_, err := call(ctx)
		s.logf("%s: error %v", what, err)
	})
}

func (s strike) split() func() {
	key := anyKey(s.random)
	errand(s, "split at "+key, func(ctx context.Context) (any, error) { return s.admin.Split(ctx, key) })
	return nil
}

func (s strike) transfer() func() {
	key, to := anyKey(s.random), s.Config(s.node).Name
	errand(s, "transfer "+key+" to "+to, func(ctx context.Context) (any, error) { return s.admin.Transfer(ctx, key, to) })
	return nil
}

// changeMembers adds one node at most, and decommissions one at most.
func (s strike) changeMembers() func() {
	if !s.grown && (s.leaver >= 0 || s.random.IntN(2) == 0) {
		s.grown = true
		s.logf("added %s", s.Config(s.Add()).Name)
		return nil
	}
	if s.leaver < 0 {
		s.leaver = s.node
	}
	name := s.Config(s.leaver).Name
	errand(s, "decommission "+name, func(ctx context.Context) (any, error) { return s.admin.Decommission(ctx, name) })
	return nil
}
