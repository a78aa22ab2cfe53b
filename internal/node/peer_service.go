package node

import (
	"context"
	"strconv"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// peerService is reached only once the node is a member: check sees to that.
type peerService struct {
	peerpb.UnsafePeerServer
	n *Node
}

func (s peerService) Raft(stream peerpb.Peer_RaftServer) error {
	m := s.n.member.Load()
	from, err := strconv.ParseUint(header(stream.Context(), rpc.FromHeader), 10, 64)
	if err != nil {
		return kvpb.Invalid("the sender's ID is missing: %v", err)
	}
	for {
		frame, err := stream.Recv()
		if err != nil {
			return err
		}
		if _, err := m.monitor.Clock().Update(hlc.Timestamp(frame.Clock)); err != nil {
			s.n.cfg.Logger.Debug("dropped a frame", "from", from, "error", err)
			continue
		}
		for _, message := range frame.Messages {
			if cmd := message.Post; cmd != nil {
				if !m.store.Post(message.RangeId, cmd) {
					m.gateway.ResolveLater(cmd)
				}
			} else if err := m.store.Receive(from, message); err != nil {
				return err
			}
		}
	}
}

func (s peerService) Forward(stream peerpb.Peer_ForwardServer) error {
	m := s.n.member.Load()
	return rpc.Serve(stream, rpc.PeerStamps(m.monitor.Clock()), s.n.gates.peers, func(ctx context.Context, req *peerpb.RangeRequest, wait bool) rpc.Message {
		if resp := m.store.Serve(ctx, req, wait); resp != nil {
			return resp
		}
		return nil
	})
}

func (s peerService) Snapshot(stream peerpb.Peer_SnapshotServer) error {
	m := s.n.member.Load()
	err := m.store.ReceiveSnapshot(stream.Context(), func() (*peerpb.SnapshotChunk, error) {
		chunk, err := stream.Recv()
		if err == nil {
			_, err = m.monitor.Clock().Update(hlc.Timestamp(chunk.Clock))
		}
		return chunk, err
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(&peerpb.Empty{})
}

func (s peerService) Probe(_ context.Context, req *peerpb.ProbeRequest) (*peerpb.ProbeResponse, error) {
	m := s.n.member.Load()
	resp := &peerpb.ProbeResponse{WallNanos: s.n.source.Wall().UnixNano(), Status: s.n.ownStatus(m)}
	if err := m.peers.Adopt(req.Record); err != nil {
		return nil, err
	}
	record := m.peers.Record()
	if resp.RecordVersion = record.Version; record.Version > req.RecordVersion {
		resp.Record = record
	}
	return resp, nil
}
