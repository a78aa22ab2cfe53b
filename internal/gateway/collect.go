package gateway

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Collect destroys the history of a user's key's range before a timestamp.
func (g *Gateway) Collect(ctx context.Context, req *kvpb.CollectRequest) (*kvpb.CollectResponse, error) {
	c := g.patient(ctx, state.UserSpace)
	if req.Before == 0 {
		return nil, kvpb.Invalid("collecting needs a timestamp")
	}
	if err := c.reach(hlc.Timestamp(req.Before)); err != nil {
		return nil, err
	}
	resp, err := c.send(state.Place{Space: c.space, Key: req.Key}, &peerpb.RangeRequest{Collect: req.Before})
	if err != nil {
		return nil, err
	}
	return &kvpb.CollectResponse{Span: cmp.Or(resp.Range, c.target.Range).Span(), Bytes: resp.Collected}, nil
}

// RetentionTime returns the time that the retention counts back from. If by is not 0,
// it first moves that towards now, by at most so much. It is stored, so that a wrong
// date on every clock cannot make all history seem old at once.
func (g *Gateway) RetentionTime(ctx context.Context, by time.Duration) (hlc.Timestamp, error) {
	c := g.patient(ctx, state.SystemSpace)
	stored, err := c.get(&kvpb.GetRequest{Key: cluster.RetentionTimeKey})
	if err != nil {
		return 0, err
	}
	ts := hlc.Timestamp(stored.Info.Timestamp)
	if stored.Found {
		ts = min(ts, hlc.Timestamp(binary.BigEndian.Uint64(stored.Value)).Add(by))
	}
	if by != 0 || !stored.Found {
		_, err = c.write(&peerpb.Command{
			Key: cluster.RetentionTimeKey, Value: binary.BigEndian.AppendUint64(nil, uint64(ts)), IfAbsent: !stored.Found, IfVersion: stored.Timestamp,
		}, nil)
	}
	return ts, err
}

// OldestInUse returns the oldest timestamp that a client is reading at, through any
// node that answers, or hlc.Max.
func (g *Gateway) OldestInUse(ctx context.Context) hlc.Timestamp {
	oldest := g.router.Store.InUse.Oldest()
	for _, answer := range g.peers.CallAll(ctx, &peerpb.RangeRequest{InUse: true}) {
		oldest = min(oldest, hlc.Timestamp(answer.InUse))
	}
	return oldest
}
