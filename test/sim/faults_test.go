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
	// least is added to the time that it lasts.
	least time.Duration
}

// failover is about how long the others take to replace a silent leader.
const failover = 900 * time.Millisecond

// faults are those of every climate.
var faults = []fault{
	{"partition", strike.partition, 0},
	{"cut random directions", strike.cutDirections, 0},
	{"delay", strike.delay, 0},
	{"change the routes", strike.reroute, 0},
	{"lose and duplicate packets", strike.garblePackets, 0},
	{"reset connections", strike.reset, 0},
	{"pause a machine", func(s strike) func() { return s.pauseAs(false) }, failover},
	{"stop a node and start it", strike.restart, 0},
	{"crash a node", func(s strike) func() { return s.crash(s.node) }, 0},
	{"crash every node", func(s strike) func() { return s.crash(s.all()...) }, 0},
	{"fail syncs", strike.failSyncs, 0},
	{"stall syncs", strike.stallSyncs, 0},
	{"split", strike.split, 0},
	{"transfer a lease", strike.transfer, 0},
	{"add a node, or decommission one", strike.changeMembers, 0},
}

func (s strike) all() []int { return s.random.Perm(len(s.Machines)) }

func (s strike) some() []int { return s.all()[s.random.IntN(len(s.Machines)):] }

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

func (s strike) partition() func() {
	return s.part(pick(s.random, "in", "out", "both", "both"), s.all()[:1+s.random.IntN((len(s.Machines)-1)/2)]...)
}

// part cuts some nodes from the others: the ways "in", "out" or "both". Clients still
// reach both sides, which is what tempts an old leader.
func (s strike) part(ways string, nodes ...int) func() {
	inside := map[netip.Addr]bool{}
	for _, i := range nodes {
		inside[s.Machines[i].IP] = true
	}
	s.logf("cutting %v: %s", inside, ways)
	return s.cut(func(from, to netip.Addr) bool {
		if slices.Contains(s.clientIPs, from) || slices.Contains(s.clientIPs, to) {
			return false
		}
		return inside[from] != inside[to] && (ways == "both" || ways == "in" && inside[to] || ways == "out" && inside[from])
	})
}

// deafen may keep a node from hearing the others, and so from learning that it is wrong.
func (s strike) deafen(node int) func() { return s.part(pick(s.random, "in", "both", "neither"), node) }

func (s strike) cutDirections() func() {
	return s.cut(func(_, _ netip.Addr) bool { return s.random.IntN(5) == 0 })
}

func (s strike) half(_, _ netip.Addr) bool { return s.random.IntN(2) == 0 }

func (s strike) delay() func() {
	delay := pick(s.random, 10*time.Millisecond, 80*time.Millisecond, 600*time.Millisecond)
	return s.disturb(s.half, func(l *Link) { l.Delay = delay }, func(l *Link) { l.Delay = 0 })
}

// reroute makes the ways to one node long, or random ways, and may make those among the rest
// bursty. That lasts until the next time. Round trips stay short enough to measure clocks
// by, but a client can outrun the nodes' own news.
func (s strike) reroute() func() {
	remote, uneven, bursty := pick(s.random, s.Machines...), s.random.IntN(4) == 0, s.random.IntN(3) > 0
	for _, from := range s.Machines {
		for _, to := range s.Machines {
			s.Network.Change(from.IP, to.IP, func(l *Link) {
				l.Latency, l.Bursty = 0, bursty && from != remote && to != remote
				if uneven && s.random.IntN(2) == 0 || !uneven && to == remote {
					l.Latency = between(s.random, 10*time.Millisecond, 15*time.Millisecond)
				}
			})
		}
	}
	return nil
}

func (s strike) garblePackets() func() {
	loss := pick(s.random, 0.02, 0.5)
	return s.disturb(s.half, func(l *Link) { l.Loss, l.Duplication = loss, 0.5 }, func(l *Link) { l.Loss, l.Duplication = 0, 0 })
}

func (s strike) reset() func() {
	s.Network.Reset(s.Machines[s.node].IP)
	return nil
}

// pauseAs spares the wild node, which is timed for how soon it leaves service.
func (s strike) pauseAs(asleep bool) func() {
	if s.paused[s.node] || s.node == s.wild {
		return nil
	}
	s.paused[s.node] = true
	from, resume, hear := time.Since(s.began), s.Pause(s.node, asleep), s.deafen(s.node)
	return func() {
		resume()
		s.prolongUpsets(from)
		delete(s.paused, s.node)
		// So that clients may find it before it hears what it has missed.
		s.errands.Go(func() {
			time.Sleep(50 * time.Millisecond)
			hear()
		})
	}
}

// restart is as by SIGTERM, after which a node trusts a lower high-water mark. It spares
// those that may be ending by themselves, and a paused one, which would not hear it.
func (s strike) restart() func() {
	if !s.down[s.node] && !s.paused[s.node] && s.node != s.leaver && s.Machines[s.node].Disk.Sound() {
		s.Restart(s.node)
	}
	return nil
}

func (s strike) crash(nodes ...int) func() {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(i int) bool { return s.down[i] })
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
	key := s.anyKey()
	errand(s, "split at "+key, func(ctx context.Context) (any, error) { return s.admin.Split(ctx, key) })
	return nil
}

func (s strike) transfer() func() {
	key, to := s.anyKey(), s.Config(s.node).Name
	errand(s, "transfer "+key+" to "+to, func(ctx context.Context) (any, error) { return s.admin.Transfer(ctx, key, to) })
	return nil
}

// changeMembers adds one node at most, and decommissions one at most.
func (s strike) changeMembers() func() {
	if !s.grown && (s.leaver >= 0 || s.random.IntN(2) == 0) {
		s.grown = true
		s.traffic.visit(s.world, s.Add())
		return nil
	}
	if s.leaver < 0 {
		s.leaver = s.node
	}
	name := s.Config(s.leaver).Name
	errand(s, "decommission "+name, func(ctx context.Context) (any, error) { return s.admin.Decommission(ctx, name) })
	return nil
}
