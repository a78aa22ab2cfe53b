package node

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func (n *Node) checkUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if err := n.check(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handler(ctx, req)
}

func (n *Node) checkStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if err := n.check(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return handler(server, stream)
}

// check refuses a call that its caller may not make, or that is meant for another
// cluster or node. A client may name its cluster; a peer must name both.
func (n *Node) check(ctx context.Context, method string) error {
	if refusal := authorize(n.callerRole(ctx), method); refusal != nil {
		return refusal
	}
	own, named := n.newcomer.Dir.Identity().Cluster.GetId(), header(ctx, rpc.ClusterHeader)
	if own != "" && named != "" && named != own {
		return kvpb.Errorf(kvpb.Error_WRONG_CLUSTER, "%s belongs to cluster %s, not %q", n.Address(), own, named)
	}
	switch service, _, _ := strings.Cut(method[1:], "/"); service {
	case peerpb.Peer_ServiceDesc.ServiceName:
		m, err := n.joined()
		if err != nil {
			return err
		}
		if to := header(ctx, rpc.ToHeader); named != own || to != fmt.Sprint(m.peers.ID) {
			return kvpb.Errorf(kvpb.Error_WRONG_CLUSTER, "%s is node %d of cluster %s, not node %q of %q", n.Address(), m.peers.ID, own, to, named)
		}
		fallthrough
	case peerpb.Bootstrap_ServiceDesc.ServiceName:
		if n.faults.Isolated() {
			return kvpb.Unavailable("%s is isolated by `kvctl debug network`", n.Address())
		}
		rpc.MarkPeer(ctx)
	case kvpb.Cluster_ServiceDesc.ServiceName:
		return n.announce(ctx)
	}
	return nil
}

// announce tells a client which cluster it has reached.
func (n *Node) announce(ctx context.Context) error {
	if id := n.newcomer.Dir.Identity().Cluster.GetId(); id != "" {
		return grpc.SetHeader(ctx, metadata.Pairs(rpc.ClusterHeader, id))
	}
	return nil
}

func header(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}
