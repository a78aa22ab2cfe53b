package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Discard deletes this node's replica of a range, if a survey shows that the range
// has gone on without it. A removed replica may never hear of that through Raft.
func (s *Store) Discard(ctx context.Context, surveyed *peerpb.RangeInfo) error {
	s.installing.Lock()
	defer s.installing.Unlock()
	d, r := surveyed.Range, s.Replica(surveyed.Range.Id)
	if r == nil || !surveyed.Settled || d.Generation < r.Descriptor().Generation || slices.Contains(slices.Concat(d.Voters, d.Learners), r.id) {
		return nil
	}
	if err := r.pause(ctx); err != nil {
		r.resume()
		return err
	}
	r.mu.Lock()
	r.endTenure()
	r.mu.Unlock()
	r.tenancy.Add(1) // odd for good
	s.list(r, false)
	r.alertWatches()
	if err := s.erase(r.Descriptor()); err != nil {
		s.stop(fmt.Errorf("deleting range %d: %w", r.rangeID, err))
		return err
	}
	r.log.Info("deleted a replica that was removed")
	return nil
}

// lived reports whether a replica has run on this node, which its log remembers. Once
// deleted it must not come back, as its log may have been truncated.
func (s *Store) lived(rangeID, raftID uint64) bool {
	last, _ := s.log.Group(groupOf(rangeID, raftID)).LastIndex() // it never fails
	return last > state.FirstIndex
}

// erase deletes a range's state and data together, and durably: its log may be
// truncated from then on.
func (s *Store) erase(d *peerpb.Descriptor) error {
	b := s.db.NewBatch()
	for _, span := range state.Spans(d) {
		if err := b.DeleteRange(span.Lower, span.Upper, nil); err != nil {
			return err
		}
	}
	return errors.Join(s.engine.Commit(b), s.engine.Replaced(), s.flush(s.ctx))
}
