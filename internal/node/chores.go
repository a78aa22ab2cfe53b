package node

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/placement"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// chore is work that a member repeats. One that fails is simply tried again.
type chore struct {
	what  string
	every time.Duration
	do    func(context.Context) error
}

func (c chore) run(ctx context.Context, log *slog.Logger) {
	for rpc.Rest(ctx, c.every) == nil {
		if err := c.do(ctx); err != nil {
			log.Debug("could not "+c.what, "error", err)
		}
	}
}

func (n *Node) chores(m *member) []chore {
	history := &collector{n: n, m: m, advanced: n.source.Boot(), passed: map[uint64]hlc.Timestamp{}}
	return []chore{
		{"advance the retention's time", 250 * time.Millisecond, history.advance},
		{"collect history", 250 * time.Millisecond, history.collect},
		{"reclaim disk space", 5 * time.Second, m.reclaimer()},
		{"release history", holdPeriod, func(context.Context) error {
			m.store.InUse.Age()
			return nil
		}},
		{"repair ranges", 50 * time.Millisecond, func(ctx context.Context) error {
			if placement.Adjust(ctx, m.store, m.standings(n.cfg.ReplaceAfter), m.replicas(), n.cfg.Logger) {
				return nil
			}
			return rpc.Sleep(ctx, m.store.Pace(0))
		}},
		{"shed leases", 100 * time.Millisecond, n.shedLeases},
		{"balance ranges", 250 * time.Millisecond, (&balancer{n: n, m: m}).balance},
		{"split a range", 250 * time.Millisecond, (&splitter{n: n, m: m, whole: map[uint64]uint64{}}).split},
		{"forget old transactions", 10 * time.Second, m.gateway.ForgetAttempts},
	}
}

// replicas returns how many voters a range should have.
func (m *member) replicas() int { return int(cluster.Settings(m.peers.Record()).Replicas) }

// lookAgain is how often a balancer that found nothing to do surveys the ranges,
// while no node's counts change.
const lookAgain = 30 * time.Second

type balancer struct {
	n *Node
	m *member
	// What the nodes said that they had when there was last nothing to do, and when that was.
	rested   map[uint64][2]uint32
	restedAt time.Duration
}

func (b *balancer) balance(ctx context.Context) error {
	m := b.m
	if !m.leadsSystem() {
		return nil
	}
	nodes, counts := m.standings(b.n.cfg.ReplaceAfter), map[uint64][2]uint32{}
	statuses, _ := b.n.statuses(m)
	for _, s := range statuses {
		if nodes[s.Id] == placement.Serving {
			counts[s.Id] = [2]uint32{s.Replicas, s.Leases}
		}
	}
	now := b.n.source.Boot()
	if maps.Equal(counts, b.rested) && now-b.restedAt < lookAgain {
		return nil
	}
	ranges := m.router.Survey(ctx)
	if !state.Complete(ranges) {
		return nil
	}
	ranges = slices.DeleteFunc(ranges, func(r *peerpb.RangeInfo) bool { return !forUsers(r.Range) })
	orders := placement.Balance(ranges, nodes, m.replicas())
	busy := func(r *peerpb.RangeInfo) bool { return r.Move != nil || r.Leader == 0 || len(r.Range.Learners) > 0 }
	if b.rested = nil; len(orders) == 0 && !slices.ContainsFunc(ranges, busy) {
		b.rested, b.restedAt = counts, now
	}
	return rpc.NewWorkers(ctx).Each(len(orders), len(orders), func(i int) error {
		_, err := m.router.Call(ctx, orders[i].Leader, orders[i].Request)
		return err
	})
}

type splitter struct {
	n *Node
	m *member
	// whole gives the size at which a range was found to hold one key alone.
	whole map[uint64]uint64
}

// split halves each range that this node leads, and that has grown too large.
func (s *splitter) split(ctx context.Context) error {
	for _, r := range s.m.store.Replicas() {
		st := r.State()
		if st.Bytes <= max(uint64(s.n.cfg.RangeBytes), s.whole[st.Range.Id]/4*5) || !forUsers(st.Range) || !r.Leased() {
			continue
		}
		key, err := r.Middle()
		if err != nil {
			return err
		}
		if s.whole[st.Range.Id] = st.Bytes; key == nil {
			continue
		}
		delete(s.whole, st.Range.Id)
		id, err := s.m.gateway.Split(ctx, key)
		if err != nil {
			return err
		}
		s.n.cfg.Logger.Info("split a range", "range", st.Range.Id, "bytes", st.Bytes, "new", id)
	}
	return nil
}
