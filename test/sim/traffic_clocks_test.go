package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// readClock asks the worker's one node for its state, and for a timestamp.
func (w worker) readClock(ctx context.Context, node int, name string, machine *Clock) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	r := reading{Node: node, Start: time.Since(w.began)}
	status, err := w.kv.Status(ctx)
	if err != nil {
		return false, err
	}
	if own := slices.IndexFunc(status.Nodes, func(n *kvpb.NodeStatus) bool { return n.Name == name }); own >= 0 {
		r.State = status.Nodes[own].State
	}
	r.Timestamp, err = w.timestamp(ctx)
	r.End, r.Wall = time.Since(w.began), machine.Wall()
	w.locked(func() { w.history.Clocks.Readings = append(w.history.Clocks.Readings, r) })
	return err == nil, err
}

// timestamp gets one that the node issued, or that a leader did between two messages with it.
func (w worker) timestamp(ctx context.Context) (hlc.Timestamp, error) {
	const key = "clock"
	switch w.random.IntN(3) {
	case 0:
		return w.kv.Now(ctx)
	case 1:
		result, err := w.kv.Put(ctx, key, nil, alone())
		return result.Timestamp, err
	}
	item, err := w.kv.Get(ctx, key, alone())
	if errors.Is(err, client.ErrNotFound) {
		err = nil
	}
	return item.Read.Began, err
}
