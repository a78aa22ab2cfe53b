package replica

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	chunkBytes = 1 << 20
	// snapshotPause follows a failure, since Raft would try again at once.
	snapshotPause = 500 * time.Millisecond
)

// seed sends a snapshot to a voter that has none of the range, because it got the
// parent's state from after the split. The range may have no leader without its vote.
// Committed state is safe to take from any replica.
//
// With smallerThan, the voter has no room for the log, and the range must have shrunk below that.
func (r *Replica) seed(to, smallerThan uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted := smallerThan == 0 && r.Leader() == 0 || r.state.Load().Bytes < smallerThan
	if !wanted || r.seeding || r.store.ctx.Err() != nil || r.pauses > 0 || r.store.Source.Boot() < r.youngUntil || !slices.Contains(r.Descriptor().Voters, to) {
		return
	}
	r.seeding = true
	r.store.jobs.Go(func() {
		r.sendSnapshot(to)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seeding = false
	})
}

// sendSnapshot streams the range to a follower that the log cannot help.
func (r *Replica) sendSnapshot(to uint64) {
	s := r.store
	select {
	case s.sending <- struct{}{}:
	case <-s.ctx.Done():
		return
	}
	began := s.Source.Boot()
	err := s.Transport.SendSnapshot(s.ctx, NodeOf(to), func(send func(*peerpb.SnapshotChunk) error) error {
		return r.writeSnapshot(to, send)
	})
	<-s.sending
	outcome := raft.SnapshotFinish
	if err == nil {
		r.log.Info("sent a snapshot", "to", NodeOf(to), "took", (s.Source.Boot() - began).Round(time.Millisecond))
	} else {
		level := slog.LevelWarn
		if kvpb.AsError(s.failedRead(err)).Code == kvpb.Error_NO_SPACE {
			level = slog.LevelDebug // it may go on for days, and that node has said so
		}
		r.log.Log(s.ctx, level, "could not send a snapshot", "to", NodeOf(to), "error", err)
		outcome = raft.SnapshotFailure
		if rpc.Sleep(s.ctx, snapshotPause) != nil {
			return
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.raft.ReportSnapshot(to, outcome)
	r.schedule()
}

// writeSnapshot reads state and data from one iterator, so that they agree.
func (r *Replica) writeSnapshot(to uint64, send func(*peerpb.SnapshotChunk) error) (err error) {
	it, err := r.store.db.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	st, err := state.Read(it, r.rangeID)
	if err != nil {
		return err
	}
	if st == nil {
		return errors.New("the replica was deleted while its snapshot was queued")
	}
	chunk, size := &peerpb.SnapshotChunk{State: st, Replica: to}, 0
	for _, span := range state.Spans(st.Range) {
		err := state.Each(it, span, func(key, value []byte) error {
			chunk.Keys, chunk.Values = append(chunk.Keys, bytes.Clone(key)), append(chunk.Values, bytes.Clone(value))
			size += len(key) + len(value)
			if size < chunkBytes {
				return nil
			}
			full := chunk
			for chunk = new(peerpb.SnapshotChunk); size >= chunkBytes; size -= chunkBytes {
				if err := r.store.throttle.WaitN(r.store.ctx, chunkBytes); err != nil {
					return err
				}
			}
			return send(full)
		})
		if err != nil {
			return err
		}
	}
	chunk.Last = true
	return send(chunk)
}
