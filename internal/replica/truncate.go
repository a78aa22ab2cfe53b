package replica

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/rpc"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tidemark-kv/tidemark/internal/state"
)

const (
	truncateInterval = 250 * time.Millisecond
	// The log may grow to catchUpFactor times its usual size for a follower that
	// has answered within catchUpTime. Otherwise a busy range would outrun each
	// snapshot, and send the next.
	catchUpFactor = 8
	catchUpTime   = 5 * time.Second
)

// truncate keeps the log near its size. Each node does so by itself.
func (s *Store) truncate() error {
	for {
		if rpc.Rest(s.ctx, truncateInterval) != nil {
			return context.Cause(s.ctx)
		}
		if err := s.engine.Unpin(); err != nil {
			return err
		}
		for dropped := true; dropped && s.log.Size() > s.LogBytes; {
			var err error
			if dropped, err = s.dropSegment(); err != nil {
				return fmt.Errorf("truncating the Raft log: %w", err)
			}
		}
	}
}

// TrimLog drops all of the log that no replica is known to need. It is for a node that is
// idle, while no other is away.
func (s *Store) TrimLog() (err error) {
	for dropped := true; dropped && err == nil; {
		dropped, err = s.dropSegment()
	}
	return err
}

// LogSize returns the bytes of Raft log on disk.
func (s *Store) LogSize() int64 { return s.log.Size() }

// dropSegment deletes the log's oldest segment if nothing needs it.
func (s *Store) dropSegment() (bool, error) {
	// A snapshot replaces a replica's state and its log in two steps.
	s.installing.Lock()
	defer s.installing.Unlock()
	through := s.log.Oldest()
	if through == nil {
		return false, nil
	}
	patient := s.log.Size() < catchUpFactor*s.LogBytes
	// What belongs to no replica was left by one that has been removed.
	for _, r := range s.Replicas() {
		if needed := r.needs(through[r.group], patient); needed && !patient {
			return r.carryOver()
		} else if needed {
			return false, nil
		}
	}
	// The engine has no log of its own, so applied is not yet durable.
	durable, err := state.Load(s.db, true)
	if err != nil {
		return false, err
	}
	for _, r := range s.Replicas() {
		if durable[r.rangeID].GetIndex() < through[r.group] {
			if err := s.flush(s.ctx); err != nil {
				return false, err
			}
			break
		}
	}
	return true, s.log.DropOldest()
}

// carryOver writes entries that cannot commit again at the end of the log, so that a
// range without a majority does not pin it for all. It reports whether it did.
func (r *Replica) carryOver() (bool, error) {
	defer r.resume()
	if r.pause(r.store.ctx) != nil {
		return false, nil
	}
	r.mu.Lock()
	status := r.raft.BasicStatus()
	r.mu.Unlock()
	log := r.store.log.Group(r.group)
	last, _ := log.LastIndex() // it never fails
	if status.Applied < status.GetCommit() || status.Applied >= last {
		return false, nil // it is only slow
	}
	entries, err := log.Entries(status.Applied+1, last+1, math.MaxUint64)
	if err == nil {
		err = r.store.log.Append([]raftlog.Update{{Group: r.group, Entries: entries}})
	}
	return true, err
}

// needs reports whether the replica or, if patient, a follower still needs an entry.
func (r *Replica) needs(index uint64, patient bool) (needed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Raft reads from its own idea of what is applied, which trails the state's.
	if r.raft.BasicStatus().Applied < index {
		return true
	}
	if r.tenure == nil || !patient {
		return false
	}
	now := r.store.Source.Boot()
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		heard, ok := r.tenure.heard[id]
		// A full disk has no room for a longer log, nor would a full follower take it.
		roomy := !r.store.Space.Full() && !r.tenure.lease.grants[id].full
		needed = needed || ok && roomy && now-heard < catchUpTime && max(p.Match, p.PendingSnapshot) < index
	})
	return needed
}
