package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// maxFlightBytes bounds a range's unapplied writes. Past it they are refused.
	maxFlightBytes = 64 << 20
	// maxCommandBytes keeps every entry within a message between nodes.
	maxCommandBytes = kvpb.MaxRequestBytes * 3 / 2
	// commandOverhead is about what a command holds in memory beside its encoding.
	commandOverhead = 256
)

// write is a command on its way into a batch.
type write struct {
	cmd  *peerpb.Command
	size int

	batch *batch
	index int
	// placed is closed when a held write has its batch, or never will.
	placed chan struct{}
}

// Write stamps a command, replicates it and returns its result. It takes over
// cmd. An error is UNAVAILABLE if the command will never apply, and
// OUTCOME_UNKNOWN if it may.
func (r *Replica) Write(ctx context.Context, cmd *peerpb.Command) (*peerpb.Result, error) {
	w := &write{cmd: cmd, size: cmd.SizeVT() + commandOverhead}
	if w.size > maxCommandBytes {
		return nil, kvpb.Invalid("the write takes %d bytes as sent; the limit is %d", w.size, maxCommandBytes)
	}
	if err := r.submit(w); err != nil {
		return nil, err
	}
	if w.placed != nil {
		select {
		case <-w.placed:
		case <-ctx.Done():
			r.withdraw(w)
		}
		if w.batch == nil {
			return nil, kvpb.Unavailable("range %d could not hold the write until its time", r.rangeID)
		}
	}
	select {
	case <-w.batch.done:
	case <-ctx.Done():
		return nil, kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "waiting for range %d to commit: %v", r.rangeID, ctx.Err())
	}
	if w.batch.err != nil {
		return nil, w.batch.err
	}
	return w.batch.results[w.index], nil
}

func (r *Replica) submit(w *write) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, err := r.admit()
	if err != nil {
		return err
	}
	t := r.tenure
	if t.flight.bytes+t.heldBytes+w.size > maxFlightBytes {
		return kvpb.Unavailable("range %d is overloaded: %d MiB of writes are waiting", r.rangeID, maxFlightBytes>>20)
	}
	if w.cmd.At <= uint64(now) {
		r.place(w, now)
		return nil
	}
	w.placed = make(chan struct{})
	// After any that are held for the same moment.
	i, _ := slices.BinarySearchFunc(t.held, w.cmd.At+1, func(h *write, at uint64) int { return cmp.Compare(h.cmd.At, at) })
	t.held = slices.Insert(t.held, i, w)
	t.heldBytes += w.size
	return nil
}

func (r *Replica) place(w *write, stamp hlc.Timestamp) {
	w.cmd.Stamp = uint64(stamp)
	w.batch, w.index = r.tenure.flight.add(w.cmd, w.size)
	r.schedule()
}

// withdraw drops a write if it is still held.
func (r *Replica) withdraw(w *write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tenure; t != nil {
		if i := slices.Index(t.held, w); i >= 0 {
			t.held = slices.Delete(t.held, i, i+1)
			t.heldBytes -= w.size
		}
	}
}

// now is the leader's only way to read the clock. It first places each held
// write whose time has come, stamped with exactly that time. So nothing at or
// above that time is stamped, read or closed in this range before the write is
// in flight, however far the clock has jumped.
func (r *Replica) now() (hlc.Timestamp, error) {
	t := r.tenure
	for {
		now, err := r.store.Clock.Now()
		if err != nil || len(t.held) == 0 || t.held[0].cmd.At > uint64(now) {
			return now, err
		}
		w := t.held[0]
		t.held[0], t.held = nil, t.held[1:]
		t.heldBytes -= w.size
		r.place(w, hlc.Timestamp(w.cmd.At))
		close(w.placed)
	}
}

// dropHeld sends the held writes back, to be tried on the next leader.
func (t *tenure) dropHeld() {
	for _, w := range t.held {
		close(w.placed)
	}
	t.held, t.heldBytes = nil, 0
}

// propose gives Raft the batches that it does not have yet.
func (r *Replica) propose() error {
	f := &r.tenure.flight
	for ; f.proposed < len(f.batches); f.proposed++ {
		data, err := state.Encode(f.batches[f.proposed].commands)
		if err == nil {
			err = r.raft.Propose(data)
		}
		if err != nil {
			// Raft drops proposals only where admit has refused them already.
			return fmt.Errorf("proposing to range %d: %w", r.rangeID, err)
		}
	}
	return nil
}
