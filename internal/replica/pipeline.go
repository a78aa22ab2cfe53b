package replica

import (
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// task is work that Raft asks of the log writer or the applier.
type task struct {
	r *Replica
	m *raftpb.Message
}

// schedule collects what each replica's Raft node wants done. A leader's entries
// go to its followers while it is still syncing them itself.
func (s *Store) schedule() (err error) {
	var replicas []*Replica
	for {
		if replicas, err = s.ready.Take(s.ctx, replicas); err != nil {
			return err
		}
		for _, r := range replicas {
			outgoing, err := r.ready()
			if err != nil {
				return err
			}
			for _, m := range outgoing {
				r.send(m)
			}
		}
	}
}

// ready queues the replica's local tasks, and returns its other messages.
func (r *Replica) ready() (outgoing []*raftpb.Message, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduled = false
	if r.pauses > 0 {
		return nil, nil
	}
	// Writes that arrive while an entry is being synced or committed gather into the
	// next. Where a commit takes long, the beat sends that.
	if t := r.tenure; t != nil && r.appending == 0 && (r.commit >= t.appended || t.overdue || len(t.flight.batches) > t.flight.proposed+1) {
		t.overdue = false
		if err := r.propose(); err != nil {
			return nil, err
		}
	}
	if !r.raft.HasReady() {
		return nil, nil
	}
	for _, m := range r.raft.Ready().Messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
			r.appending++
			if n := len(m.Entries); n > 0 && r.tenure != nil {
				r.tenure.appended = m.Entries[n-1].GetIndex()
			}
			r.store.appends.Offer(task{r, m}, 0)
		case raft.LocalApplyThread:
			r.applying++
			r.store.applies.Offer(task{r, m}, 0)
		default:
			if m.GetType() != raftpb.MsgApp || !r.holdBack(m) {
				outgoing = append(outgoing, m)
			}
		}
	}
	return outgoing, nil
}

// newsDelay is how long the news of a commit waits for an entry to travel with.
const newsDelay = time.Millisecond

// holdBack reports whether it has kept a MsgApp, because that has no entries. Sent at
// once, those would double a busy range's messages.
func (r *Replica) holdBack(m *raftpb.Message) bool {
	r.news = slices.DeleteFunc(r.news, func(held *raftpb.Message) bool { return held.GetTo() == m.GetTo() })
	switch {
	case len(m.Entries) > 0:
		if len(r.news) == 0 {
			r.newsTimer.Stop()
		}
		return false
	case len(r.news) == 0:
		r.newsTimer.Reset(newsDelay)
	}
	r.news = append(r.news, m)
	return true
}

func (r *Replica) sendNews() {
	r.mu.Lock()
	news := r.news
	r.news = nil
	r.mu.Unlock()
	for _, m := range news {
		r.send(m)
	}
}

// send must be called without mu.
func (r *Replica) send(m *raftpb.Message) {
	if m.GetType() == raftpb.MsgSnap {
		r.store.jobs.Go(func() { r.sendSnapshot(m.GetTo()) })
	} else if !r.store.send(r.rangeID, m) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.raft.ReportUnreachable(m.GetTo())
		r.observe()
	}
}

func (s *Store) send(rangeID uint64, m *raftpb.Message) bool {
	data, err := proto.Marshal(m)
	if err != nil {
		s.stop(fmt.Errorf("encoding a Raft message: %w", err))
		return false
	}
	return s.Transport.Send(NodeOf(m.GetTo()), &peerpb.RaftMessage{RangeId: rangeID, Raft: data})
}

// writeLog makes the entries and votes of all ranges durable with one sync.
// Nothing is acknowledged before it.
func (s *Store) writeLog() (err error) {
	var tasks []task
	var updates []raftlog.Update
	for {
		if tasks, err = s.appends.Take(s.ctx, tasks); err != nil {
			return err
		}
		clear(updates)
		updates = updates[:0]
		for _, t := range tasks {
			u := raftlog.Update{Group: t.r.group, Entries: t.m.Entries}
			if t.m.GetTerm() != 0 {
				u.HardState = &raftpb.HardState{Term: t.m.Term, Vote: t.m.Vote, Commit: t.m.Commit}
			}
			updates = append(updates, u)
		}
		s.logging.step()
		if err := s.log.Append(updates); err != nil {
			return fmt.Errorf("writing the Raft log: %w", err)
		}
		s.logging.rest()
		for _, t := range tasks {
			t.finish(&t.r.appending)
		}
	}
}

// finish delivers the messages that waited for the task.
func (t task) finish(outstanding *int) {
	r := t.r
	for _, m := range t.m.Responses {
		if m.GetTo() != r.id {
			r.send(m)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range t.m.Responses {
		if m.GetTo() == r.id {
			r.step(m)
		}
	}
	*outstanding--
	r.schedule()
	r.notify()
}

// apply runs committed entries through their ranges' state machines.
func (s *Store) apply() (err error) {
	var tasks []task
	for {
		if tasks, err = s.applies.Take(s.ctx, tasks); err != nil {
			return err
		}
		for _, t := range tasks {
			for _, e := range t.m.Entries {
				s.applying.step()
				if err := t.r.applyEntry(e); err != nil {
					return fmt.Errorf("range %d: %w", t.r.rangeID, err)
				}
			}
			t.finish(&t.r.applying)
		}
		s.applying.rest()
	}
}

func (r *Replica) applyEntry(e *raftpb.Entry) error {
	if e.GetType() != raftpb.EntryNormal {
		return r.applyConfChange(e)
	}
	results, err := r.machine.Apply(e.GetIndex(), e.GetTerm(), e.Data)
	if err != nil {
		return err
	}
	if child := r.machine.Child(); child != nil {
		if err := r.bear(child); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(results) == 1 && results[0].Index != 0 {
		r.beginChecksum(r.machine.State())
	}
	before, after := r.state.Load(), r.machine.State()
	r.publish(after)
	r.announce(before, r.machine.Written())
	if after.Bytes < before.Bytes && after.Range == before.Range {
		r.freed.Add(before.Bytes - after.Bytes)
	}
	if t := r.tenure; t != nil && e.GetTerm() == r.term {
		if !t.established {
			t.established, t.start = true, r.store.Clock.Last()
		}
		if len(results) > 0 {
			t.flight.land(results)
		}
	}
	return nil
}
