package replica

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Collect has the range remove the versions that no read at or above a timestamp
// needs, and returns their size, and the timestamp, which a lock may have lowered. The
// threshold rises only if there are any. One batch
// is under way at a time, which leaves the range to its writers in between.
func (r *Replica) Collect(ctx context.Context, before hlc.Timestamp) (freed uint64, _ hlc.Timestamp, _ error) {
	select {
	case r.collecting <- struct{}{}:
		defer func() { <-r.collecting }()
	case <-ctx.Done():
		return 0, 0, kvpb.Unavailable("range %d is still being collected", r.rangeID)
	}
	// No command is sent twice, since that would count its bytes twice.
	write := func(cmd *peerpb.Command) error {
		_, err := r.Write(ctx, cmd)
		if err != nil {
			return kvpb.Unavailable("%v", err) // going over it again is harmless
		}
		return nil
	}
	for key, more, raised := r.Descriptor().Start, true, false; more; {
		if !r.Leased() {
			return freed, 0, kvpb.Unavailable("node %d does not lead range %d", r.store.Node, r.rangeID)
		}
		began := r.store.Source.Boot()
		cmd, resume, err := r.store.engine.Garbage(r.state.Load(), key, before)
		switch {
		case err != nil:
			err = r.store.failedRead(err)
		case len(cmd.Versions) == 0: // looking for garbage takes at most half of a core
			err = rpc.Sleep(ctx, min(r.store.Source.Boot()-began, time.Second))
		case !raised: // only what is found after that is sure to stay garbage
			err = write(&peerpb.Command{Kind: peerpb.Command_COLLECT, Key: cmd.Key, At: uint64(before)})
			before, raised, resume = min(before, hlc.Timestamp(r.state.Load().Threshold)), true, append([]byte{}, key...)
		default:
			freed, err = freed+cmd.NewBytes, write(cmd)
		}
		if err != nil {
			return freed, 0, err
		}
		key, more = resume, resume != nil
	}
	return freed, before, nil
}

// PruneMarkers deletes the markers up to a time that no watch can need.
func (s *Store) PruneMarkers(ctx context.Context, to hlc.Timestamp) (err error) {
	threshold := func(key []byte) hlc.Timestamp {
		if r := s.Holding(state.Place{Space: state.UserSpace, Key: key}); r != nil {
			return hlc.Timestamp(r.state.Load().Threshold)
		}
		return 0
	}
	for next := new(state.Marker); next != nil && err == nil && ctx.Err() == nil; {
		s.installing.Lock() // a snapshot's markers come before its versions
		next, err = s.engine.PruneMarkers(*next, to, threshold)
		s.installing.Unlock()
	}
	return err
}

// leastReclaim is worth a compaction.
const leastReclaim = 1 << 20

// Reclaim compacts each replica that has had more collected than it still holds, once
// that has paused. Pebble would get to it only if other writes made it.
//
// On a full disk any garbage is worth it, including what the last run may have left.
func (s *Store) Reclaim(ctx context.Context) error {
	full := s.Space.Full()
	for _, r := range s.Replicas() {
		st, freed := r.state.Load(), r.freed.Load()
		paused := freed == r.freedBefore
		urgent := full && (freed > 0 || !r.reclaimed && st.Threshold != 0)
		if r.freedBefore = freed; !urgent && (!paused || freed < max(st.Bytes, leastReclaim)) {
			continue
		}
		spans := state.Spans(st.Range)
		data := spans[len(spans)-1]
		if err := s.db.Compact(ctx, data.Lower, data.Upper, false); errors.Is(err, disk.ErrNoRoom) {
			continue // a range that has been emptied may still fit
		} else if err != nil {
			return err
		}
		r.freed.Add(-freed)
		r.reclaimed = true
	}
	if full {
		return s.flush(ctx) // after which Pebble looks for blob files to rewrite
	}
	return nil
}
