package node

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// foundTimeout is how long init waits for the others to join. The cluster exists
// whether or not they do.
const foundTimeout = 6 * time.Second

type bootstrapService struct {
	peerpb.UnsafeBootstrapServer
	n *Node
}

func (s bootstrapService) Hello(context.Context, *peerpb.Empty) (*peerpb.HelloResponse, error) {
	hello := s.n.newcomer.Hello()
	if m := s.n.member.Load(); m != nil {
		hello.Self = m.self()
	}
	return hello, nil
}

func (s bootstrapService) Pledge(_ context.Context, req *peerpb.PledgeRequest) (*peerpb.Empty, error) {
	return &peerpb.Empty{}, s.n.newcomer.Pledge(req.Founder)
}

func (s bootstrapService) Found(ctx context.Context, req *peerpb.FoundRequest) (*peerpb.Empty, error) {
	if err := s.n.newcomer.Found(time.Duration(req.MaxOffsetNanos)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, foundTimeout)
	defer cancel()
	for !s.n.Formed(int(req.Nodes)) && rpc.Sleep(ctx, 10*time.Millisecond) == nil {
	}
	return &peerpb.Empty{}, nil
}

// Formed reports whether this node sees as many members in service, itself
// included, and whether each of its replicas has all the voters that they allow.
func (n *Node) Formed(members int) bool {
	m := n.member.Load()
	if m == nil || n.ready() != nil || len(m.peers.InService())+1 < members {
		return false
	}
	return !slices.ContainsFunc(m.store.Replicas(), func(r *replica.Replica) bool {
		return len(r.Descriptor().Voters) < min(members, m.replicas())
	})
}

func (s bootstrapService) Join(ctx context.Context, node *peerpb.Member) (*peerpb.ClusterRecord, error) {
	m, err := s.n.joined()
	if err != nil {
		return nil, err
	}
	if _, err := ShiftPort(node.Address, 0); err != nil || node.Uid == "" || node.Name != "" && !validName.MatchString(node.Name) {
		return nil, kvpb.Invalid("a joining node needs a UID, an address and a valid name")
	}
	// A wiped node often comes back at once, where its old self was last heard.
	alive := func(id uint64) bool { return m.peers.Alive(id) && m.peers.Address(id) != node.Address }
	return m.gateway.UpdateRecord(ctx, func(record *peerpb.ClusterRecord) error { return cluster.Enrol(record, node, alive) })
}
