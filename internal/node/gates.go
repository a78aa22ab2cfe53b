package node

import (
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// gates bound a node's load. Streams wait for room, and would leave none for plain calls.
// Clients' calls wait for other nodes, whose own must not be waiting for them.
type gates struct {
	calls   *rpc.Gate
	clients rpc.Admission[*kvpb.Request]
	peers   rpc.Admission[*peerpb.RangeRequest]
}

func newGates() gates {
	return gates{
		calls:   rpc.NewGate(),
		clients: rpc.Admission[*kvpb.Request]{Gate: rpc.NewGate(), Exempt: exempt, Refusal: &kvpb.Response{Error: rpc.ErrOverloaded}},
		peers:   rpc.Admission[*peerpb.RangeRequest]{Gate: rpc.NewGate(), Exempt: exemptFromPeer, Refusal: &peerpb.RangeResponse{Error: rpc.ErrOverloaded}},
	}
}

// exempt picks what sleeps until its time or its turn. Load alone must not cost anyone a lock.
func exempt(req *kvpb.Request) bool {
	return req.Lock != nil || req.Unlock != nil || req.Put.GetAt() != 0 && !req.Put.Backfill
}

// exemptFromPeer picks all but the reads and writes that a user's call is made of.
func exemptFromPeer(req *peerpb.RangeRequest) bool {
	if cmd := req.Write; cmd != nil {
		return cmd.Settles() || cmd.Kind == peerpb.Command_LOCK || cmd.Kind == peerpb.Command_UNLOCK || cmd.At != 0 && !cmd.Backfill
	}
	return req.Read == nil || req.Read.Kind == peerpb.Read_AWAIT
}
