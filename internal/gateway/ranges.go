package gateway

import (
	"bytes"
	"context"
	"time"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// patient returns a call of the node's own.
func (g *Gateway) patient(ctx context.Context, space mvcc.Space) *call {
	return &call{Gateway: g, ctx: ctx, patience: Patient, space: space}
}

// apply has the range that holds a command's key apply it.
func (c *call) apply(cmd *peerpb.Command) (*peerpb.Result, error) {
	resp, err := c.send(state.Place{Space: c.space, Key: cmd.Key}, &peerpb.RangeRequest{Write: cmd})
	if err != nil {
		return nil, err
	}
	return resp.Result, nil
}

// Transfer moves the leadership of a user's key's range, and returns the range's ID.
func (g *Gateway) Transfer(ctx context.Context, key []byte, node uint64) (uint64, error) {
	c := g.patient(ctx, state.UserSpace)
	// It ends when the new leader itself answers, and so has its lease and the pin.
	for c.target.Leader != node {
		if _, err := c.send(state.Place{Space: c.space, Key: key}, &peerpb.RangeRequest{Transfer: &peerpb.Transfer{Node: node, Pin: true}}); err != nil {
			return 0, err
		}
		if err := ctx.Err(); err != nil {
			return 0, kvpb.Unavailable("%v", err)
		}
	}
	return c.target.Range.Id, nil
}

// Split makes a user's key the first of a range, and returns that range's ID once it serves.
func (g *Gateway) Split(ctx context.Context, key []byte) (uint64, error) {
	c := g.patient(ctx, state.UserSpace)
	bounds, err := c.bounds(key)
	if err == nil && !bytes.Equal(bounds.Start, key) {
		var splits *kvpb.WriteResponse
		if splits, err = g.patient(ctx, state.SystemSpace).write(&peerpb.Command{Kind: peerpb.Command_INCREMENT, Key: cluster.SplitsKey, Delta: 1}, nil); err == nil {
			_, err = c.apply(&peerpb.Command{Kind: peerpb.Command_SPLIT, Key: key, NewRange: replica.FirstRanges + uint64(splits.Value)})
		}
	}
	if err == nil {
		_, err = c.send(state.Place{Space: c.space, Key: key}, &peerpb.RangeRequest{Read: &peerpb.Read{Kind: peerpb.Read_OBSERVE, Start: key, End: kvpb.After(key)}})
	}
	return c.target.Range.GetId(), err
}

// Verify has each voter of a place's range sum up its state at one log index.
func (g *Gateway) Verify(ctx context.Context, place state.Place) (*kvpb.VerifyResponse, error) {
	c := g.patient(ctx, place.Space)
	result, err := c.apply(&peerpb.Command{Kind: peerpb.Command_CHECKSUM, Key: place.Key})
	if err != nil {
		return nil, err
	}
	d := result.Range
	resp := &kvpb.VerifyResponse{RangeId: d.Id, Span: d.Span(), Index: result.Index, Replicas: make([]*kvpb.ReplicaChecksum, len(d.Voters))}
	return resp, c.each(len(d.Voters), func(_ *call, i int) error {
		node := replica.NodeOf(d.Voters[i])
		resp.Replicas[i] = &kvpb.ReplicaChecksum{Node: g.peers.Name(node)}
		ctx, cancel := context.WithTimeout(ctx, checksumTime(ctx))
		defer cancel()
		answer, err := g.router.Call(ctx, node, &peerpb.RangeRequest{RangeId: d.Id, ChecksumAt: result.Index})
		if resp.Replicas[i].Checksum = answer.GetChecksum(); err != nil {
			resp.Replicas[i].Problem = err.Error()
		}
		return nil
	})
}

// checksumTime leaves time to tell the caller which replica did not answer.
func checksumTime(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline) * 9 / 10
	}
	return time.Minute
}
