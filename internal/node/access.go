package node

import (
	"context"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/tidemark-kv/tidemark/rpc/certs"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// rules gives the least role that may make each call. Nobody may make one that
// is not here.
var rules = map[string]certs.Role{
	grpc_health_v1.Health_Check_FullMethodName:                                   certs.ReadOnly,
	grpc_health_v1.Health_List_FullMethodName:                                    certs.ReadOnly,
	grpc_health_v1.Health_Watch_FullMethodName:                                   certs.ReadOnly,
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      certs.ReadOnly,
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: certs.ReadOnly,

	kvpb.KV_Get_FullMethodName:       certs.ReadOnly,
	kvpb.KV_GetMany_FullMethodName:   certs.ReadOnly, // but not to reserve keys
	kvpb.KV_Scan_FullMethodName:      certs.ReadOnly,
	kvpb.KV_History_FullMethodName:   certs.ReadOnly,
	kvpb.KV_Diff_FullMethodName:      certs.ReadOnly,
	kvpb.KV_Watch_FullMethodName:     certs.ReadOnly,
	kvpb.KV_Locks_FullMethodName:     certs.ReadOnly,
	kvpb.KV_Now_FullMethodName:       certs.ReadOnly,
	kvpb.KV_Batch_FullMethodName:     certs.ReadOnly, // and each request in it is checked
	kvpb.KV_Put_FullMethodName:       certs.ReadWrite,
	kvpb.KV_Delete_FullMethodName:    certs.ReadWrite,
	kvpb.KV_Increment_FullMethodName: certs.ReadWrite,
	kvpb.KV_Commit_FullMethodName:    certs.ReadWrite,
	kvpb.KV_Revert_FullMethodName:    certs.ReadWrite,
	kvpb.KV_Lock_FullMethodName:      certs.ReadWrite,
	kvpb.KV_Unlock_FullMethodName:    certs.ReadWrite,
	kvpb.KV_Import_FullMethodName:    certs.ReadWrite,

	kvpb.Cluster_Status_FullMethodName:         certs.ReadOnly,
	kvpb.Cluster_Clocks_FullMethodName:         certs.ReadOnly,
	kvpb.Cluster_Ranges_FullMethodName:         certs.ReadOnly,
	kvpb.Cluster_Init_FullMethodName:           certs.Admin,
	kvpb.Cluster_Transfer_FullMethodName:       certs.Admin,
	kvpb.Cluster_Split_FullMethodName:          certs.Admin,
	kvpb.Cluster_Verify_FullMethodName:         certs.Admin,
	kvpb.Cluster_Configure_FullMethodName:      certs.Admin,
	kvpb.Cluster_Collect_FullMethodName:        certs.Admin,
	kvpb.Cluster_Decommission_FullMethodName:   certs.Admin,
	kvpb.Cluster_RotateTokenKey_FullMethodName: certs.Admin,
	kvpb.Debug_SetClockSkew_FullMethodName:     certs.Admin,
	kvpb.Debug_SetNetwork_FullMethodName:       certs.Admin,

	peerpb.Peer_Raft_FullMethodName:        certs.Node,
	peerpb.Peer_Forward_FullMethodName:     certs.Node,
	peerpb.Peer_Snapshot_FullMethodName:    certs.Node,
	peerpb.Peer_Probe_FullMethodName:       certs.Node,
	peerpb.Bootstrap_Hello_FullMethodName:  certs.Node,
	peerpb.Bootstrap_Pledge_FullMethodName: certs.Node,
	peerpb.Bootstrap_Found_FullMethodName:  certs.Node,
	peerpb.Bootstrap_Join_FullMethodName:   certs.Node,
}

// callerRole returns the role of a gRPC caller. Without certificates, anyone who
// can connect is trusted with everything.
func (n *Node) callerRole(ctx context.Context) certs.Role {
	if n.identity == nil {
		return certs.Node
	}
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			return certs.RoleOf(&info.State)
		}
	}
	return certs.None
}

// authorizeRequest returns nil if a role may make a request. The gateway refuses
// one that has no method.
func authorizeRequest(role certs.Role, req *kvpb.Request) *kvpb.Error {
	method := req.Method()
	if len(req.GetMany.GetTransaction().GetReserve())+len(req.Scan.GetTransaction().GetReserve()) > 0 {
		method = kvpb.KV_Commit_FullMethodName // it would make writers wait
	}
	if method == "" {
		return nil
	}
	return authorize(role, method)
}

// authorize returns nil if a role may make a call.
func authorize(role certs.Role, method string) *kvpb.Error {
	needed, ok := rules[method]
	switch {
	case !ok:
		return kvpb.Errorf(kvpb.Error_PERMISSION_DENIED, "no role may call %s", method)
	case role < needed:
		return kvpb.Errorf(kvpb.Error_PERMISSION_DENIED, "%s needs the role %v, and this certificate has %v", method, needed, role)
	}
	return nil
}
