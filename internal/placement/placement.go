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

// Replicas is how many voters a range has, given as many nodes.
const Replicas = 3

// Next returns the node to take one step towards being a voter, or 0. A new
// replica starts as a learner, so that no write waits while it catches up.
// candidates lists the other nodes that are in service.
func Next(followers []replica.Follower, candidates []uint64) uint64 {
	voters, learners := 1, 0
	var ready uint64
	for _, f := range followers {
		switch {
		case f.Voter:
			voters++
		case f.CaughtUp:
			ready = f.Node
		case slices.Contains(candidates, f.Node):
			learners++
		}
	}
	if voters >= Replicas {
		return 0
	}
	if ready != 0 || voters+learners >= Replicas {
		return ready
	}
	for _, node := range candidates {
		if !slices.ContainsFunc(followers, func(f replica.Follower) bool { return f.Node == node }) {
			return node
		}
	}
	return 0
}

// Grow takes one step for each range that the store leads.
func Grow(store *replica.Store, candidates []uint64, log *slog.Logger) {
	for _, r := range store.Replicas() {
		d, followers := r.Followers()
		if node := Next(followers, candidates); d != nil && node != 0 {
			if err := r.Advance(d, node); err != nil {
				log.Debug("could not change the replicas", "range", d.Id, "error", err)
			}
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
