package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/mvcc"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	lookInterval = 100 * time.Millisecond
	// maxRecoveries may be under way, each for as long as a range is out of reach.
	maxRecoveries = 1024
)

// RecoverLocks ends, until ctx does, the attempts whose locks in the ranges that
// this node leads have outlasted their grace.
func (g *Gateway) RecoverLocks(ctx context.Context) {
	var recoveries errgroup.Group
	recoveries.SetLimit(maxRecoveries)
	var busy sync.Map // of attempts' IDs
	// Followers count too, so that a new leader need not begin the wait again.
	var seen map[*state.Lock]time.Duration
	for rpc.Rest(ctx, g.router.Store.Pace(lookInterval)) == nil {
		now, still := g.peers.Source.Boot(), map[*state.Lock]time.Duration{}
		for _, r := range g.router.Store.Replicas() {
			for _, lock := range r.Locks() {
				since, ok := seen[lock]
				if !ok {
					since = now
				}
				still[lock] = since
				attempt := lock.Attempt()
				if r.Leader() != g.peers.ID || now-since < time.Duration(attempt.GraceMs)*time.Millisecond {
					continue
				}
				if _, taken := busy.LoadOrStore(string(attempt.Id), nil); !taken {
					recoveries.Go(func() error {
						defer busy.Delete(string(attempt.Id))
						if err := g.Coordinator().Recover(ctx, attempt); err != nil {
							g.peers.Logger.Debug("could not recover a transaction", "range", r.Descriptor().Id, "error", err)
						}
						return nil
					})
				}
			}
		}
		seen = still
	}
	_ = recoveries.Wait() // none fails
}

// ForgetAttempts has the ranges that this node leads drop the outcomes that no
// prepared share, in any range, can still need.
func (g *Gateway) ForgetAttempts(ctx context.Context) error {
	due := slices.DeleteFunc(slices.Clone(g.router.Store.Replicas()), func(r *replica.Replica) bool {
		st := r.State()
		return r.Leader() != g.peers.ID || st.Remembered == 0 || st.Remembered < st.Forgotten
	})
	if len(due) == 0 {
		return nil
	}
	ranges, frontier := g.router.Survey(ctx), uint64(hlc.Max)
	if !state.Complete(ranges) {
		return nil
	}
	for _, info := range ranges {
		frontier = min(frontier, info.Frontier)
	}
	return g.patient(ctx, state.UserSpace).each(len(due), func(c *call, i int) (err error) {
		if st := due[i].State(); frontier > st.Forgotten {
			c.space = mvcc.Space(st.Range.Space)
			_, err = c.apply(&peerpb.Command{Kind: peerpb.Command_FORGET, Key: st.Range.Start, At: frontier})
		}
		return err
	})
}
