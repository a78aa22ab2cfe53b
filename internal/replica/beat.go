package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// tickInterval is how often Raft prods a follower that lags.
	tickInterval = 100 * time.Millisecond
	// A range is in every beat for eagerTime after something has happened to it. The
	// idle ones are in every beat of a node with few ranges, in one fewer for each
	// rangesPerStride that it has, and in at least one of every idleStride.
	eagerTime       = 250 * time.Millisecond
	rangesPerStride = 64
	idleStride      = 8
	// A message costs as much as dozens of ranges in it, so idle ranges share a beat, up
	// to idleTogether of them.
	idleTogether = 2048
)

// round gathers one beat for each other node.
type round struct {
	grant // its bound is 0 while the clock is out of service
	turn  uint64
	beats map[uint64]*peerpb.Beat
}

// beat sends the beats and runs the timers of every replica.
func (s *Store) beat() error {
	timer := time.NewTimer(hlc.OnTick(beatInterval))
	defer timer.Stop()
	for turn, early := uint64(0), false; ; {
		rd := round{grant{sent: s.Source.Boot()}, turn, map[uint64]*peerpb.Beat{}}
		if now, err := s.Clock.Now(); err == nil {
			rd.bound = now.Add(leaseDuration)
		}
		replicas := s.Replicas()
		stride := uint64(min(1+len(replicas)/rangesPerStride, idleStride))
		anyEager := early || int64(rd.sent) < s.eagerUntil.Load()
		for i, r := range replicas {
			due := !early && (turn+uint64(i/idleTogether))%stride == 0
			if anyEager {
				wanted := r.wanted.Load() && r.wanted.Swap(false)
				due = due || wanted || !early && int64(rd.sent) < r.eagerUntil.Load()
			}
			if due {
				r.tick(rd)
			}
		}
		for node, beat := range rd.beats {
			s.Transport.Send(node, &peerpb.RaftMessage{Beat: beat})
		}
		select {
		case <-timer.C:
			timer.Reset(hlc.OnTick(beatInterval))
			turn, early = turn+1, false
		case <-s.beatNow:
			early = true
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
}

// rouse puts the range in every beat for a while.
func (r *Replica) rouse() {
	until := int64(r.store.Source.Boot() + eagerTime)
	r.eagerUntil.Store(until)
	r.store.eagerUntil.Store(until)
}

// wantBeat has the range's next beat sent now.
func (r *Replica) wantBeat() {
	r.rouse()
	r.wanted.Store(true)
	select {
	case r.store.beatNow <- struct{}{}:
	default:
	}
}

func (r *Replica) tick(rd round) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	switch {
	case r.pauses > 0:
	case t == nil:
		r.campaign(rd.sent)
	case len(r.Descriptor().Voters) > 1 && t.forsaken(rd):
		r.stepDown() // this also ends a handover that failed
	case rd.bound != 0:
		r.lead(t, rd)
	}
}

// forsaken reports whether no majority has answered for a lease. Half of that counts in
// turns, so that a leader which is short of processor time reads its answers first.
func (t *tenure) forsaken(rd round) bool {
	silence := rd.sent - max(t.began, t.lease.majority.sent)
	if silence <= leaseDuration/2 {
		t.answered = rd.turn
	}
	return silence > leaseDuration && rd.turn-t.answered >= uint64(leaseDuration/2/beatInterval)
}

// lead adds this range to the round's beats.
func (r *Replica) lead(t *tenure, rd round) {
	st := r.state.Load()
	if t.handover == 0 {
		r.promise.extend(rd.sent, rd.bound)
		t.lease.add(r.id, rd.grant, st.Range.Voters)
		// A later leader stamps above the bound, and this one above now, but for
		// what is in flight.
		if now, err := r.now(); err == nil && t.established {
			r.closed.advance(st.Index, min(now, t.lease.majority.bound, t.flight.oldest()-1))
		}
		r.notify()
	}
	t.flight.age(r.rangeID, rd.sent)
	if t.overdue = len(t.flight.batches) > t.flight.proposed; t.overdue {
		r.schedule()
	}
	if !t.level {
		r.prod(t, rd.sent)
	}
	if t.handover != 0 {
		return
	}
	for _, f := range t.followers {
		beat := rd.beats[NodeOf(f.id)]
		if beat == nil {
			beat = &peerpb.Beat{Sent: int64(rd.sent), Bound: uint64(rd.bound)}
			rd.beats[NodeOf(f.id)] = beat
		}
		beat.Ranges = append(beat.Ranges, &peerpb.RangeBeat{
			RangeId: r.rangeID, Term: r.term, Leader: r.id, Follower: f.id, Commit: min(f.match, st.Index),
			Closed: uint64(r.closed.timestamp), ClosedIndex: st.Index,
		})
	}
}

// position is how much of the log a follower is known to hold.
type position struct{ id, match uint64 }

// prod notes how far the followers are, and has Raft try again with any that lags.
func (r *Replica) prod(t *tenure, now time.Duration) {
	last, _ := r.store.log.Group(r.group).LastIndex() // it never fails
	lags := false
	t.followers = t.followers[:0]
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == r.id {
			return
		}
		t.followers = append(t.followers, position{id, p.Match})
		lags = lags || p.State != tracker.StateReplicate || p.Match < last
		// Raft says it once, and a replica that is applying a change of replicas ignores it.
		if t.handover != 0 && id == t.successor && p.Match >= last && now-t.handover > beatInterval {
			r.store.send(r.rangeID, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &r.id, To: new(id), Term: &r.term})
		}
	})
	t.level = !lags && t.handover == 0
	if lags && now-t.ticked >= tickInterval {
		t.ticked = now
		r.raft.Tick()
		r.observe()
	}
}

// follow handles a range's part of a beat, and reports whether it made the promise.
func (r *Replica) follow(b *peerpb.RangeBeat, bound hlc.Timestamp, received time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.Follower != r.id {
		return false
	}
	following := func() bool { return b.Term == r.term && b.Leader == r.leader.Load() }
	if r.pauses == 0 && (!following() || b.Commit > r.commit) {
		// Raft adopts a new leader, or tells an old one that it is deposed.
		r.step(&raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), From: &b.Leader, To: &b.Follower, Term: &b.Term, Commit: &b.Commit})
	}
	if !following() {
		return false
	}
	r.promise.extend(received, bound)
	r.electAt = jittered(r.promise.until)
	r.closed.add(notice{hlc.Timestamp(b.Closed), b.ClosedIndex}, r.state.Load().Index)
	if hlc.Timestamp(b.Closed).Sub(r.closed.timestamp) > time.Second {
		r.alertWatches()
	}
	r.notify()
	return true
}

// acknowledged counts a follower's promise.
func (r *Replica) acknowledged(b *peerpb.RangeBeat, g grant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tenure; t != nil && b.Term == r.term {
		t.lease.add(b.Follower, g, r.Descriptor().Voters)
		r.notify()
	}
}
