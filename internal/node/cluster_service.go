package node

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

type clusterService struct {
	kvpb.UnsafeClusterServer
	n *Node
}

func forUsers(d *peerpb.Descriptor) bool { return mvcc.Space(d.Space) == state.UserSpace }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// ownStatus is what the node says of itself. m may be nil.
func (n *Node) ownStatus(m *member) *kvpb.NodeStatus {
	own := &kvpb.NodeStatus{Name: n.cfg.Name, Address: n.Address(), Version: n.cfg.Version}
	status := n.newcomer.Status()
	if m != nil {
		status = m.monitor.Status()
		for _, r := range m.store.Replicas() {
			if forUsers(r.Descriptor()) {
				own.Replicas++
				if r.Leader() == m.peers.ID && status.State.InService() {
					own.Leases++
				}
			}
		}
	}
	own.State, own.Reason, own.DiskFull = status.State.String(), cmp.Or(status.Reason, n.diskTrouble(m)), n.space.Full()
	return own
}

// statuses describes every member, and returns the measurements of their clocks.
func (n *Node) statuses(m *member) (nodes []*kvpb.NodeStatus, offsets map[uint64]hlc.Offset) {
	offsets = map[uint64]hlc.Offset{m.peers.ID: {Fresh: true}}
	for _, o := range m.monitor.Offsets() {
		offsets[o.Node] = o
	}
	for _, member := range m.peers.Record().Members {
		node := n.ownStatus(m)
		if member.Id != m.peers.ID {
			node = proto.CloneOf(m.peers.Status(member.Id))
			node.Address = m.peers.Address(member.Id)
		}
		node.Id, node.Name, node.OffsetMs = member.Id, member.Name, milliseconds(offsets[member.Id].Offset)
		if member.Leaving && node.State != cluster.Unreachable {
			node.State = "decommissioning"
		}
		nodes = append(nodes, node)
	}
	return nodes, offsets
}

func (s clusterService) Status(context.Context, *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	m := s.n.member.Load()
	if m == nil {
		return &kvpb.StatusResponse{Nodes: []*kvpb.NodeStatus{s.n.ownStatus(nil)}}, nil
	}
	nodes, _ := s.n.statuses(m)
	return &kvpb.StatusResponse{ClusterId: m.peers.Record().Id, Nodes: nodes}, nil
}

func (s clusterService) Clocks(context.Context, *kvpb.ClocksRequest) (*kvpb.ClocksResponse, error) {
	m, err := s.n.joined()
	if err != nil {
		return nil, err
	}
	maxOffset := m.monitor.Clock().MaxOffset()
	resp := &kvpb.ClocksResponse{Node: m.peers.Name(m.peers.ID), MaxOffsetMs: milliseconds(maxOffset), ThresholdMs: milliseconds(hlc.Threshold(maxOffset))}
	nodes, offsets := s.n.statuses(m)
	for _, node := range nodes {
		o := offsets[node.Id]
		resp.Offsets = append(resp.Offsets, &kvpb.ClockOffset{
			Id: node.Id, Name: node.Name, State: node.State,
			OffsetMs: node.OffsetMs, ErrorMs: milliseconds(o.Error), AgeMs: milliseconds(o.Age), Fresh: o.Fresh,
		})
	}
	return resp, nil
}

// inService returns the node's parts, or the reason why it refuses clients.
func (n *Node) inService() (*member, error) {
	m, err := n.joined()
	if err != nil {
		return nil, err
	}
	return m, m.gateway.CheckService()
}

func (s clusterService) Ranges(ctx context.Context, _ *kvpb.RangesRequest) (*kvpb.RangesResponse, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	names := func(raftIDs []uint64) (names []string) {
		for _, id := range raftIDs {
			names = append(names, m.peers.Name(replica.NodeOf(id)))
		}
		return names
	}
	resp, ranges := new(kvpb.RangesResponse), m.router.Survey(ctx)
	for _, info := range ranges {
		if d := info.Range; forUsers(d) {
			r := &kvpb.RangeStatus{Id: d.Id, Span: &kvpb.Span{Start: d.Start, End: d.End}, Replicas: names(d.Voters), Learners: names(d.Learners), Bytes: info.Bytes}
			if info.Leader != 0 {
				r.Leader = m.peers.Name(info.Leader)
			}
			resp.Ranges = append(resp.Ranges, r)
		}
	}
	if len(resp.Ranges) == 0 {
		return nil, kvpb.Unavailable("%s reaches no node that holds a range", m.peers.Name(m.peers.ID))
	}
	return resp, nil
}

func (s clusterService) Init(ctx context.Context, _ *kvpb.InitRequest) (*kvpb.InitResponse, error) {
	return s.n.newcomer.Init(ctx)
}

func errNoSuchNode(name string) error { return kvpb.Invalid("no node has the name or ID %q", name) }

func (s clusterService) Transfer(ctx context.Context, req *kvpb.TransferRequest) (*kvpb.TransferResponse, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	target := cluster.ByName(m.peers.Record(), req.Node)
	if target == nil {
		return nil, errNoSuchNode(req.Node)
	}
	rangeID, err := m.gateway.Transfer(ctx, req.Key, target.Id)
	return &kvpb.TransferResponse{RangeId: rangeID, Leader: target.Name}, err
}

func (s clusterService) Split(ctx context.Context, req *kvpb.SplitRequest) (*kvpb.SplitResponse, error) {
	m, err := s.n.inService()
	if err = cmp.Or(kvpb.CheckKey(req.Key).Err(), err); err != nil {
		return nil, err
	}
	rangeID, err := m.gateway.Split(ctx, req.Key)
	return &kvpb.SplitResponse{RangeId: rangeID}, err
}

func (s clusterService) Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	if req.System {
		return m.gateway.Verify(ctx, state.Place{Space: state.SystemSpace})
	}
	return m.gateway.Verify(ctx, state.Place{Space: state.UserSpace, Key: req.Key})
}

func (s clusterService) Collect(ctx context.Context, req *kvpb.CollectRequest) (*kvpb.CollectResponse, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	return m.gateway.Collect(ctx, req)
}

func (s clusterService) Configure(ctx context.Context, given *kvpb.Settings) (*kvpb.Settings, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	record, err := m.gateway.UpdateRecord(ctx, func(record *peerpb.ClusterRecord) error { return cluster.Configure(record, given) })
	if err != nil {
		return nil, err
	}
	return cluster.Settings(record), nil
}

func (s clusterService) RotateTokenKey(ctx context.Context, _ *kvpb.RotateTokenKeyRequest) (*kvpb.RotateTokenKeyResponse, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	record, err := m.gateway.UpdateRecord(ctx, func(record *peerpb.ClusterRecord) error {
		cluster.RotateTokenKey(record)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &kvpb.RotateTokenKeyResponse{KeyId: record.TokenKeys[len(record.TokenKeys)-1].Id}, nil
}
