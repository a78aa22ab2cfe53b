package node

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/gossip"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/gateway"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/routing"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const upkeepInterval = time.Second

// member is the parts of a node that has a cluster.
type member struct {
	monitor *hlc.Monitor
	peers   *cluster.Peers
	store   *replica.Store
	router  *routing.Router
	gateway *gateway.Gateway
	gossip  *gossip.Gossip
	// seeds holds the gossip addresses that the join list last gave.
	seeds atomic.Pointer[[]string]
}

// runMember gets the node a cluster, and then runs its parts until ctx ends.
func (n *Node) runMember(ctx context.Context) error {
	if err := n.newcomer.Await(ctx, n.statusChanged); err != nil {
		return err
	}
	m, err := n.openMember(ctx)
	if err != nil {
		return err
	}
	defer m.gossip.Close()
	n.member.Store(m)
	n.cfg.Logger.Info("a member of its cluster", "cluster", m.peers.Record().Id, "id", m.peers.ID, "name", m.peers.Name(m.peers.ID))

	var parts sync.WaitGroup
	parts.Go(func() { m.monitor.Run(ctx) })
	parts.Go(func() { n.stop(m.store.Run(ctx)) })
	parts.Go(func() { n.stop(m.peers.Run(ctx, m.gossip.Peers)) })
	parts.Go(func() { m.gateway.RecoverLocks(ctx) })
	for _, chore := range n.chores(m) {
		parts.Go(func() { chore.run(ctx, n.cfg.Logger) })
	}
	for ctx.Err() == nil {
		n.upkeep(ctx, m)
		n.clearAway(ctx, m)
		_ = rpc.Rest(ctx, upkeepInterval) // the loop's condition tells
	}
	parts.Wait()
	return nil
}

func (n *Node) openMember(life context.Context) (_ *member, err error) {
	local := n.newcomer.Local
	identity := local.Dir.Identity()
	record := identity.Cluster
	id := cluster.ByUID(record, identity.Uid).GetId()
	if id == 0 {
		return nil, errDecommissioned
	}

	m := new(member)
	m.monitor, err = hlc.NewMonitor(hlc.Config{
		Source: n.source, MaxOffset: time.Duration(record.MaxOffsetNanos), Self: id, Mark: local.Dir, Logger: n.cfg.Logger, OnChange: n.statusChanged,
		Removed: func(node uint64) bool { return m.peers.Status(node).State == hlc.Violation.String() },
		Members: func() (ids []uint64) {
			for _, member := range local.Dir.Identity().Cluster.Members {
				ids = append(ids, member.Id)
			}
			return ids
		},
	})
	if err != nil {
		return nil, err
	}
	m.peers = cluster.NewPeers(local, m.monitor)
	m.store, err = replica.Open(replica.Config{
		Node: id, FS: n.cfg.FS, Dir: n.cfg.Dir, Space: n.space, CacheBytes: n.cfg.CacheBytes, LogBytes: n.cfg.LogBytes, SnapshotRate: n.cfg.SnapshotRate,
		Source: n.source, Clock: m.monitor.Clock(), StartMark: m.monitor.StartMark(), Transport: m.peers, Logger: n.cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	n.closers = append(n.closers, m.store.Close)
	if identity.Founding {
		if err := m.writeFirstRanges(record); err != nil {
			return nil, fmt.Errorf("founding the cluster: %w", err)
		}
	}
	m.router = routing.New(m.store, m.peers)
	m.gateway = gateway.New(life, m.router, m.monitor)

	m.seeds.Store(new([]string))
	stamps := rpc.PeerStamps(m.monitor.Clock())
	m.gossip, err = gossip.Start(gossip.Config{
		ClusterID: record.Id, Key: record.GossipKey,
		Self:    gossip.Peer{ID: id, Boot: identity.Boot, Address: local.Self.Address},
		Network: n.cfg.Network, Bind: n.cfg.GossipListen, Advertise: local.Self.GossipAddress, Seeds: m.gossipSeeds,
		Source: n.source, Stamp: stamps.Send, Receive: stamps.Receive, Observe: m.monitor.Observe,
		OnChange: m.peers.Changed, Blocked: n.faults.Isolated, Logger: n.cfg.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("starting gossip on %s: %w", n.cfg.GossipListen, err)
	}
	return m, nil
}

func (m *member) writeFirstRanges(record *peerpb.ClusterRecord) error {
	value, err := record.MarshalVT()
	if err != nil {
		return err
	}
	if err := m.store.Bootstrap(cluster.RecordKey, value); err != nil {
		return err
	}
	// From here on, missing ranges are lost data, and must not be made anew.
	return m.peers.Dir.Update(func(id *peerpb.Identity) error {
		id.Founding = false
		return nil
	})
}

func (m *member) gossipSeeds() []string {
	seeds := slices.Clone(*m.seeds.Load())
	for _, other := range m.peers.Record().Members {
		if other.Id != m.peers.ID {
			seeds = append(seeds, other.GossipAddress)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(seeds)))
}

// self returns what the cluster's record should say of this node.
func (m *member) self() *peerpb.Member {
	self := proto.CloneOf(m.peers.Self)
	// Only gossip knows a port that it picked itself.
	if _, port, _ := net.SplitHostPort(self.GossipAddress); port == "0" {
		self.GossipAddress = m.gossip.Addr()
	}
	return self
}

// upkeep keeps the record right about this node, and looks for members that have
// moved while this node was away.
func (n *Node) upkeep(ctx context.Context, m *member) {
	record := m.peers.Record()
	if slices.ContainsFunc(record.Members, func(other *peerpb.Member) bool { return !m.peers.Alive(other.Id) }) {
		var seeds []string
		greetings, _ := n.newcomer.Greet(ctx) // the silent ones are asked again next time
		for _, g := range greetings {
			if g.ClusterId == record.Id && g.Self.Uid != m.peers.Self.Uid {
				seeds = append(seeds, g.Self.GossipAddress)
			}
		}
		m.seeds.Store(&seeds)
	}

	enrol := func(record *peerpb.ClusterRecord) error {
		if cluster.ByID(record, m.peers.ID) == nil {
			return nil // it has been decommissioned, and must not add itself again
		}
		return cluster.Enrol(record, m.self(), m.peers.Alive)
	}
	wanted := proto.CloneOf(record)
	if err := enrol(wanted); err != nil {
		n.stop(err)
		return
	}
	// The system range's leader also reads the record back, in case the node that
	// last changed it died before it told anyone.
	if !proto.Equal(wanted, record) || m.leadsSystem() {
		if _, err := m.gateway.UpdateRecord(ctx, enrol); err != nil {
			n.cfg.Logger.Debug("could not refresh the cluster's record", "error", err)
		}
	}
}

func (m *member) leadsSystem() bool {
	system := m.store.Holding(state.Place{Space: state.SystemSpace})
	return system != nil && system.Leased()
}
