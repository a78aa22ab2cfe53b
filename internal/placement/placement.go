// Package placement decides where a range's replicas and its leader go.
//
// Each leader repairs its own range (next.go), so that goes on without the system
// range. One node, the system range's leader, evens out the load (balance.go), so
// that no two act on the same imbalance.
package placement

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Adjust takes one step for each range that the store leads, and that needs one. It
// reports whether any did.
func Adjust(ctx context.Context, store *replica.Store, nodes Nodes, want int, log *slog.Logger) (needed bool) {
	var steps sync.WaitGroup
	defer steps.Wait()
	for _, r := range store.Replicas() {
		move := r.Intent()
		if r.Leader() != store.Node || move == nil && nodes.content(r.Descriptor(), want) {
			continue
		}
		needed = true
		d, followers := r.Followers()
		if d == nil {
			continue
		}
		if move != nil && (replica.ReplicaOn(d, move.From) == 0 || nodes[move.To] != Serving) {
			_ = r.Intend(nil) // it fails only for a leader that is losing it anyway
			continue
		}
		step := Next(Range{d.Id, store.Node, followers, want, move}, nodes)
		if step.Node == 0 {
			continue
		}
		steps.Go(func() {
			var err error
			if step.HandOver {
				err = r.Transfer(ctx, &peerpb.Transfer{Node: step.Node})
			} else {
				err = r.ProposeChange(d, step.Change, step.Node)
			}
			if err != nil {
				log.Debug("could not change the replicas", "range", d.Id, "error", err)
			}
		})
	}
	return needed
}

// content reports whether a range needs no repair.
func (n Nodes) content(d *peerpb.Descriptor, want int) bool {
	return len(d.Learners) == 0 && (len(d.Voters) == want || len(d.Voters) == min(want, n.staying())) &&
		!slices.ContainsFunc(d.Voters, func(id uint64) bool { return !n.stays(replica.NodeOf(id)) })
}

// HandOver moves each lease that the store holds to a follower that has caught up,
// and takes no new ones. It goes on until no such lease is left.
func HandOver(ctx context.Context, store *replica.Store, log *slog.Logger) {
	store.Drain()
	for Shed(ctx, store, log) && rpc.Sleep(ctx, time.Millisecond) == nil {
	}
}

// Shed tries once to move each such lease, and reports whether there was any.
func Shed(ctx context.Context, store *replica.Store, log *slog.Logger) (busy bool) {
	var transfers sync.WaitGroup
	defer transfers.Wait()
	for _, r := range store.Replicas() {
		d, followers := r.Followers()
		if followers = slices.DeleteFunc(followers, func(f replica.Follower) bool { return !f.CanLead() }); len(followers) == 0 {
			continue
		}
		busy = true
		transfers.Go(func() {
			if err := r.Transfer(ctx, &peerpb.Transfer{Node: followers[d.Id%uint64(len(followers))].Node}); err != nil {
				log.Warn("could not hand over a lease", "range", d.Id, "error", err)
			}
		})
	}
	return busy
}
