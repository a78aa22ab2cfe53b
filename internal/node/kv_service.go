package node

import (
	"context"
	"io"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/gateway"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

type kvService struct {
	kvpb.UnsafeKVServer
	n *Node
}

// unary answers a plain call as a stream's would be, but with more patience.
func (n *Node) unary[T any](ctx context.Context, req *kvpb.Request, pick func(*kvpb.Response) *T) (*T, error) {
	m, err := n.joined()
	if err != nil {
		return nil, err
	}
	if refusal := authorizeRequest(n.callerRole(ctx), req); refusal != nil {
		return nil, refusal
	}
	if size := req.SizeVT(); !exempt(req) {
		if !n.gates.calls.Enter(size) {
			return nil, rpc.ErrOverloaded
		}
		defer n.gates.calls.Leave(size)
	}
	resp := m.gateway.Do(ctx, req, gateway.Patient)
	return pick(resp), resp.Error.Err()
}

func (s kvService) Get(ctx context.Context, req *kvpb.GetRequest) (*kvpb.GetResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Get: req}, (*kvpb.Response).GetGet)
}

func (s kvService) GetMany(ctx context.Context, req *kvpb.GetManyRequest) (*kvpb.GetManyResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{GetMany: req}, (*kvpb.Response).GetGetMany)
}

func (s kvService) Commit(ctx context.Context, req *kvpb.CommitRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Commit: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Scan(ctx context.Context, req *kvpb.ScanRequest) (*kvpb.ScanResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Scan: req}, (*kvpb.Response).GetScan)
}

func (s kvService) History(ctx context.Context, req *kvpb.HistoryRequest) (*kvpb.HistoryResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{History: req}, (*kvpb.Response).GetHistory)
}

func (s kvService) Diff(ctx context.Context, req *kvpb.HistoryRequest) (*kvpb.HistoryResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Diff: req}, (*kvpb.Response).GetHistory)
}

func (s kvService) Revert(ctx context.Context, req *kvpb.RevertRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Revert: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Lock(ctx context.Context, req *kvpb.LockRequest) (*kvpb.LockResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Lock: req}, (*kvpb.Response).GetLock)
}

func (s kvService) Unlock(ctx context.Context, req *kvpb.UnlockRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Unlock: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Locks(ctx context.Context, req *kvpb.LocksRequest) (*kvpb.LocksResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Locks: req}, (*kvpb.Response).GetLocks)
}

func (s kvService) Watch(req *kvpb.WatchRequest, stream kvpb.KV_WatchServer) error {
	m, err := s.n.joined()
	if err != nil {
		return err
	}
	return kvpb.AsError(m.gateway.Watch(stream.Context(), req, stream.Send)).Err()
}

func (s kvService) Put(ctx context.Context, req *kvpb.PutRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Put: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Delete(ctx context.Context, req *kvpb.DeleteRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Delete: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Increment(ctx context.Context, req *kvpb.IncrementRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Increment: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Import(ctx context.Context, req *kvpb.ImportRequest) (*kvpb.WriteResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Import: req}, (*kvpb.Response).GetWrite)
}

func (s kvService) Now(ctx context.Context, req *kvpb.NowRequest) (*kvpb.NowResponse, error) {
	return s.n.unary(ctx, &kvpb.Request{Now: req}, (*kvpb.Response).GetNow)
}

func (s kvService) Batch(stream kvpb.KV_BatchServer) error {
	m := s.n.member.Load()
	if m == nil {
		return s.refuseUntilJoined(stream)
	}
	if err := s.n.announce(stream.Context()); err != nil {
		return err
	}
	// A client is told the time, for its tickets' deadlines, and is never asked for it.
	stamps := rpc.Stamps{Send: func() (hlc.Timestamp, error) {
		now, _ := m.monitor.Clock().Now() // 0 while out of service
		return now, nil
	}}
	role := s.n.callerRole(stream.Context())
	return rpc.Serve(stream, stamps, s.n.gates.clients, func(ctx context.Context, req *kvpb.Request, wait bool) rpc.Message {
		if refusal := authorizeRequest(role, req); refusal != nil {
			return &kvpb.Response{Error: refusal}
		}
		patience := gateway.Hurried
		if wait {
			patience = gateway.Brief
		}
		if resp := m.gateway.Do(ctx, req, patience); resp != nil {
			return resp
		}
		return nil
	})
}

// refuseUntilJoined answers each call with what the node waits for. The stream
// then ends, since its caller's cluster could not be checked when it opened.
func (s kvService) refuseUntilJoined(stream kvpb.KV_BatchServer) error {
	stamps := rpc.Stamps{Send: func() (hlc.Timestamp, error) {
		if s.n.member.Load() != nil {
			return 0, io.EOF
		}
		return 0, nil
	}}
	return rpc.Serve(stream, stamps, rpc.Admission[*kvpb.Request]{}, func(context.Context, *kvpb.Request, bool) rpc.Message {
		return &kvpb.Response{Error: kvpb.AsError(gateway.OutOfService(s.n.Address(), s.n.newcomer.Status()))}
	})
}
