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
	cmd      *peerpb.Command
	size     int
	age      uint64
	claim    *claim // once a lock has blocked it
	reserved bool   // its transaction may hold reservations here
	repeat   bool   // its request is answered, so it needs no room

	batch *batch
	index int
	// placed is closed when a held write has its batch, or never will.
	placed chan struct{}
}

// Write stamps a command, replicates it and returns its result. It takes over
// cmd. An error is OUTCOME_UNKNOWN if the command may apply, and otherwise it
// never will.
func (r *Replica) Write(ctx context.Context, cmd *peerpb.Command) (*peerpb.Result, error) {
	w := &write{cmd: cmd, size: cmd.SizeVT() + commandOverhead}
	if w.size > maxCommandBytes {
		return nil, kvpb.Invalid("the write takes %d bytes as sent; the limit is %d", w.size, maxCommandBytes)
	}
	if cmd.Kind == peerpb.Command_SPLIT {
		if err := r.weighSplit(cmd); err != nil {
			return nil, err
		}
	}
	defer func() {
		if w.claim != nil || w.reserved {
			r.unclaim(func(c *claim) bool { return c == w.claim || w.reserved && c.reserved && c.age == cmd.Age })
		}
	}()
	for {
		turn, err := r.submitOrRepeat(w)
		if turn == nil && err == nil {
			result, err := r.outcome(ctx, w)
			if err != nil || len(result.BlockedBy) == 0 {
				return result, err
			}
			turn = r.queueBehind(w, result.BlockedBy)
		}
		if turn != nil {
			err = r.waitFor(ctx, turn)
		}
		if err != nil {
			return nil, err
		}
	}
}

// Post stamps a RESOLVE for which nobody waits. It reports false if this node does not
// lead all of its keys.
func (s *Store) Post(rangeID uint64, cmd *peerpb.Command) bool {
	r := s.Replica(rangeID)
	if r == nil || !r.Descriptor().Span().Covers(&kvpb.Span{Start: cmd.Key, End: cmd.End}) {
		return false
	}
	turn, err := r.submit(&write{cmd: cmd, size: cmd.SizeVT() + commandOverhead})
	return turn == nil && err == nil
}

// queueBehind keeps the place of a write that a lock has blocked. It returns what
// to wait for, or nil if the lock has gone.
func (r *Replica) queueBehind(w *write, attempt []byte) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.batch, w.placed = nil, nil
	if t := r.tenure; t != nil && !slices.Contains(t.claims, w.claim) {
		footprint := w.cmd.Footprint()
		w.claim = t.addClaim(w.age, kvpb.Union(footprint.Reads, footprint.Writes), false)
	}
	if lock := r.locks.Load().Of(attempt); lock != nil {
		return lock.Gone()
	}
	return nil
}

// outcome waits until a submitted write is applied.
func (r *Replica) outcome(ctx context.Context, w *write) (*peerpb.Result, error) {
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

// submit stamps or holds a write, or returns the turn that it must wait for.
func (r *Replica) submit(w *write) (turn <-chan struct{}, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, err := r.admit()
	if err != nil {
		return nil, err
	}
	t, cmd := r.tenure, w.cmd
	if d := r.Descriptor(); !kvpb.Holds(d.Start, d.End, cmd.Key) {
		return nil, kvpb.Unavailable("range %d does not hold the key", r.rangeID)
	}
	if (t.lease.anyFull || r.store.Space.Full()) && !w.repeat {
		if err := r.lacksRoom(cmd); err != nil {
			return nil, err
		}
	}
	if t.flight.stuck() {
		return nil, kvpb.Unavailable("range %d cannot commit: a majority of its replicas takes no entries", r.rangeID)
	}
	if t.flight.bytes+t.heldBytes+w.size > maxFlightBytes && !cmd.Settles() {
		return nil, kvpb.Unavailable("range %d is overloaded: %d MiB of writes are waiting", r.rangeID, maxFlightBytes>>20)
	}
	if max(cmd.Snapshot, cmd.Outcome.GetStamp()) >= uint64(now) {
		return nil, errAheadOfClock
	}
	w.age = cmp.Or(w.age, cmd.Age, uint64(now))
	// A prepare must not wait for its elders, who may be waiting for its other shares.
	if c := t.inWay(cmd, w.age); cmd.Prepares() {
		cmd.Yield = c != nil
	} else if c != nil {
		return c.gone, nil
	}
	// If no lock can block it, the next in line need only find it in flight.
	w.reserved = len(t.claims) > 0 && cmd.Age != 0 && !cmd.Yield
	if w.reserved && !cmd.Prepares() && len(r.Locks()) == 0 && !t.flight.prepares() {
		t.unreserve(cmd.Age)
		w.reserved = false
	}
	if cmd.At <= uint64(now) {
		r.place(w, now)
		return nil, nil
	}
	w.placed = make(chan struct{})
	// After any that are held for the same moment.
	i, _ := slices.BinarySearchFunc(t.held, w.cmd.At+1, func(h *write, at uint64) int { return cmp.Compare(h.cmd.At, at) })
	t.held = slices.Insert(t.held, i, w)
	t.heldBytes += w.size
	return nil, nil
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
