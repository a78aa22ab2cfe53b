package node

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/placement"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// lingerTime lets a client that follows a decommissioning through the node itself
// hear that it is done.
const lingerTime = 2 * time.Second

var errDecommissioned = errors.New("this node was decommissioned: delete its data directory to let it join as a new one")

// standings tells placement what to make of each member.
func (m *member) standings(replaceAfter time.Duration) placement.Nodes {
	nodes, inService := placement.Nodes{}, append(m.peers.InService(), m.peers.ID)
	record := m.peers.Record()
	for id := uint64(1); id <= record.LastNodeId; id++ {
		switch member := cluster.ByID(record, id); {
		case member == nil || member.Leaving:
			nodes[id] = placement.Leaving
		case slices.Contains(inService, id) && m.diskFull(id):
			nodes[id] = placement.Away
		case slices.Contains(inService, id):
			nodes[id] = placement.Serving
		case m.peers.AwayFor(id) < replaceAfter:
			nodes[id] = placement.Away
		default:
			nodes[id] = placement.Dead
		}
	}
	return nodes
}

// clearAway deletes replicas that were removed from this node, ends the membership
// of leaving nodes that hold nothing, and stops this node once it is no member.
func (n *Node) clearAway(ctx context.Context, m *member) {
	record := m.peers.Record()
	gone := cluster.ByID(record, m.peers.ID) == nil
	finishing := m.leadsSystem() && slices.ContainsFunc(record.Members, (*peerpb.Member).GetLeaving)
	// A removed replica hears no beats, so it knows of no leader.
	if !gone && !finishing && !slices.ContainsFunc(m.store.Replicas(), func(r *replica.Replica) bool { return r.Leader() == 0 }) {
		return
	}
	ranges := m.router.Survey(ctx)
	var err error
	for _, info := range ranges {
		err = errors.Join(err, m.store.Discard(ctx, info))
	}
	if finishing && state.Complete(ranges) && !slices.ContainsFunc(ranges, func(info *peerpb.RangeInfo) bool { return !info.Settled }) {
		_, updateErr := m.gateway.UpdateRecord(ctx, func(latest *peerpb.ClusterRecord) error {
			latest.Members = slices.DeleteFunc(latest.Members, func(member *peerpb.Member) bool {
				return cluster.ByID(record, member.Id).GetLeaving() && replicasOn(ranges, member.Id) == 0
			})
			return nil
		})
		err = errors.Join(err, updateErr)
	}
	if err != nil {
		n.cfg.Logger.Debug("could not clear away what has left", "error", err)
	}
	// Until the others know that it has left, they may need it to vouch for their clocks.
	if gone && m.peers.RecordHasSpread() {
		n.cfg.Logger.Info("this node has been decommissioned, and is stopping")
		n.health.Shutdown()
		_ = rpc.Sleep(ctx, lingerTime) // it stops either way
		n.stop(nil)
	}
}

func replicasOn(ranges []*peerpb.RangeInfo, node uint64) (count uint32) {
	for _, info := range ranges {
		if replica.ReplicaOn(info.Range, node) != 0 {
			count++
		}
	}
	return count
}

func (s clusterService) Decommission(ctx context.Context, req *kvpb.DecommissionRequest) (*kvpb.DecommissionResponse, error) {
	m, err := s.n.inService()
	if err != nil {
		return nil, err
	}
	var id uint64
	record, err := m.gateway.UpdateRecord(ctx, func(record *peerpb.ClusterRecord) error {
		if id = cluster.ByName(record, req.Node).GetId(); id != 0 {
			return cluster.MarkLeaving(record, id, append(m.peers.InService(), m.peers.ID))
		}
		// IDs are never reused, so this one's node has left.
		if id, _ = strconv.ParseUint(req.Node, 10, 64); id == 0 || id > record.LastNodeId {
			return errNoSuchNode(req.Node)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &kvpb.DecommissionResponse{Id: id, Replicas: replicasOn(m.router.Survey(ctx), id), Done: cluster.ByID(record, id) == nil}, nil
}
