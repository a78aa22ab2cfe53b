package replica

import (
	"bytes"
	"errors"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	chunkBytes = 1 << 20
	// snapshotPause follows a failure, since Raft would try again at once.
	snapshotPause = 500 * time.Millisecond
)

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
		r.log.Warn("could not send a snapshot", "to", NodeOf(to), "error", err)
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
	states, err := state.Read(it)
	if err != nil {
		return err
	}
	st := states[r.rangeID]
	if st == nil {
		return errors.New("the replica was deleted while its snapshot was queued")
	}
	chunk, size := &peerpb.SnapshotChunk{State: st, Replica: to}, 0
	for _, span := range state.Spans(st.Range) {
		it.SetBounds(span.Lower, span.Upper)
		for ok := it.First(); ok; ok = it.Next() {
			value, err := it.ValueAndErr()
			if err != nil {
				return err
			}
			chunk.Keys, chunk.Values = append(chunk.Keys, bytes.Clone(it.Key())), append(chunk.Values, bytes.Clone(value))
			if size += len(it.Key()) + len(value); size >= chunkBytes {
				if err := send(chunk); err != nil {
					return err
				}
				chunk, size = new(peerpb.SnapshotChunk), 0
			}
		}
		if err := it.Error(); err != nil {
			return err
		}
	}
	chunk.Last = true
	return send(chunk)
}
