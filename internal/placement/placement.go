// Package placement decides where a range's replicas and its leader go. Each
// leader decides for its own range.
package placement

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/tidemark-kv/tidemark/internal/replica"
)

// Adjust takes one step for each range that the store leads.
func Adjust(ctx context.Context, store *replica.Store, nodes Nodes, log *slog.Logger) {
	for _, r := range store.Replicas() {
		d, followers := r.Followers()
		if d == nil {
			continue
		}
		var err error
		switch step := Next(store.Node, followers, nodes); {
		case step.Node == 0:
		case step.HandOver:
			err = r.Transfer(ctx, step.Node)
		default:
			err = r.ProposeChange(d, step.Change, step.Node)
		}
		if err != nil {
			log.Debug("could not change the replicas", "range", d.Id, "error", err)
		}
	}
}

// HandOver moves each lease that the store holds to a follower that has caught up.
func HandOver(ctx context.Context, store *replica.Store, log *slog.Logger) {
	var transfers sync.WaitGroup
	for _, r := range store.Replicas() {
		d, followers := r.Followers()
		if i := slices.IndexFunc(followers, func(f replica.Follower) bool { return f.Voter && f.CaughtUp }); i >= 0 {
			transfers.Go(func() {
				if err := r.Transfer(ctx, followers[i].Node); err != nil {
					log.Warn("could not hand over a lease", "range", d.Id, "error", err)
				}
			})
		}
	}
	transfers.Wait()
}
