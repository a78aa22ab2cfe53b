package replica

import (
	"context"
	"errors"

	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// checksum is a replica's latest. A newer one cancels it.
type checksum struct {
	index  uint64
	cancel context.CancelFunc
	done   bool
	sum    []byte
	err    error
}

// beginChecksum pins the state that was just applied, and sums it up in the background.
func (r *Replica) beginChecksum(st *peerpb.RangeState) {
	if r.checksum != nil {
		r.checksum.cancel()
	}
	ctx, cancel := context.WithCancel(r.store.ctx)
	c := &checksum{index: st.Index, cancel: cancel}
	r.checksum = c
	it, err := r.store.db.NewIter(nil)
	r.store.jobs.Go(func() {
		defer cancel()
		var sum []byte
		if err == nil {
			sum, err = state.Checksum(ctx, it, st)
			err = r.store.failedRead(errors.Join(err, it.Close()))
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		c.done, c.sum, c.err = true, sum, err
		r.notify()
	})
}

// Checksum waits for the checksum that the entry at index asked for.
func (r *Replica) Checksum(ctx context.Context, index uint64) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := func() bool { return r.checksum != nil && r.checksum.index == index }
	if err := r.await(ctx, func() bool { return r.state.Load().Index >= index && (!taken() || r.checksum.done) }); err != nil {
		return nil, err
	}
	if !taken() {
		return nil, kvpb.Unavailable("it took no checksum at index %d: it caught up by snapshot, or another check has begun", index)
	}
	return r.checksum.sum, r.checksum.err
}
