package replica

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
)

// A step that stallLooks in a row find unfinished is stalled. Counting looks rather than
// time keeps a process that was paused from blaming its disk.
const (
	stallLooks   = 8
	lookInterval = 250 * time.Millisecond
)

// progress shows what a goroutine that uses the disk is at.
type progress struct {
	steps   uint64        // the worker's alone
	current atomic.Uint64 // the number of the step, or 0 at rest

	// The watcher's alone.
	seen  uint64
	looks int
}

func (p *progress) step() {
	p.steps++
	p.current.Store(p.steps)
}

func (p *progress) rest() { p.current.Store(0) }

// stuck takes one look.
func (p *progress) stuck() bool {
	current := p.current.Load()
	if p.looks++; current == 0 || current != p.seen {
		p.seen, p.looks = current, 0
	}
	return p.looks >= stallLooks
}

// watchStalls notices a Raft log or an engine that hangs. Beats need no disk, so such a
// node would keep its leases while the clock's mark can still be stored.
func (s *Store) watchStalls() error {
	for rpc.Rest(s.ctx, lookInterval) == nil {
		log, engine := s.logging.stuck(), s.applying.stuck()
		stalled := log || engine
		if was := s.stalled.Swap(stalled); stalled && !was {
			s.Logger.Warn("the disk is stalled, so this node gives up its leases", "log", log, "engine", engine)
		} else if was && !stalled {
			s.Logger.Info("the disk works again")
		}
		if stalled {
			for _, r := range s.Replicas() {
				r.abdicate()
			}
		}
	}
	return context.Cause(s.ctx)
}

// abdicate ends a term that has no lease to hand over, since its first entry is not applied.
func (r *Replica) abdicate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tenure; t != nil && !t.established && r.pauses == 0 {
		r.stepDown()
	}
}

// mustYield reports whether even a node whose disk is full would be a better leader.
func (s *Store) mustYield() bool { return s.draining.Load() || s.stalled.Load() || s.Space.Spent() }

// Unfit reports whether the disk is full or stalled, so that others had better lead.
func (s *Store) Unfit() bool { return s.stalled.Load() || s.Space.Full() }
