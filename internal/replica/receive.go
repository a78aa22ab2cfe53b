package replica

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Receive handles a message from another node, whose clock has been accepted.
// It never waits for the disk.
func (s *Store) Receive(from uint64, m *peerpb.RaftMessage) error {
	switch {
	case m.WantBeat:
		if r := s.Replica(m.RangeId); r != nil {
			r.wantBeat()
		}
	case m.WantSnapshot != 0:
		if r := s.Replica(m.RangeId); r != nil {
			r.seed(m.WantSnapshot, m.SmallerThan)
		}
	case m.Beat != nil:
		ack := &peerpb.Beat{Sent: m.Beat.Sent, Bound: m.Beat.Bound, Draining: s.mustYield(), Full: s.Space.Full()}
		now := s.Source.Boot()
		for _, b := range m.Beat.Ranges {
			if r := s.Replica(b.RangeId); r != nil && r.follow(b, hlc.Timestamp(m.Beat.Bound), now) {
				ack.Ranges = append(ack.Ranges, &peerpb.RangeBeat{RangeId: b.RangeId, Term: b.Term, Follower: b.Follower})
			}
		}
		s.Transport.Send(from, &peerpb.RaftMessage{Ack: ack})
	case m.Ack != nil:
		for _, b := range m.Ack.Ranges {
			if r := s.Replica(b.RangeId); r != nil {
				r.acknowledged(b, grant{time.Duration(m.Ack.Sent), hlc.Timestamp(m.Ack.Bound), m.Ack.Draining, m.Ack.Full})
			}
		}
	default:
		message := new(raftpb.Message)
		if err := proto.Unmarshal(m.Raft, message); err != nil {
			return fmt.Errorf("a Raft message from node %d is malformed: %w", from, err)
		}
		if r := s.Replica(m.RangeId); r != nil {
			r.receive(message)
		} else {
			s.answerAsEmpty(m.RangeId, message)
		}
	}
	return nil
}

func (r *Replica) receive(m *raftpb.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pauses > 0 || m.GetTo() != r.id || r.store.Space.Exhausted() && r.declines(m) {
		return
	}
	if m.GetType() == raftpb.MsgAppResp && m.GetReject() && m.GetRejectHint() == 0 && r.store.Source.Boot() < r.youngUntil {
		return // its node has yet to apply the split, and is asked again
	}
	if kind := m.GetType(); (kind == raftpb.MsgVote || kind == raftpb.MsgPreVote) && !r.mayVote(m) {
		return
	}
	if r.tenure != nil {
		r.tenure.heard[m.GetFrom()] = r.store.Source.Boot()
	}
	r.step(m)
}

// answerAsEmpty speaks for a replica that this node does not have yet, as one
// with an empty log would, so that the leader sends a snapshot. It promises
// nothing, and so stores nothing.
func (s *Store) answerAsEmpty(rangeID uint64, m *raftpb.Message) {
	answer := &raftpb.Message{From: m.To, To: m.From, Term: m.Term}
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		answer.Type = raftpb.MsgHeartbeatResp.Enum()
	case raftpb.MsgApp:
		answer.Type, answer.Index, answer.Reject = raftpb.MsgAppResp.Enum(), m.Index, new(true)
	case raftpb.MsgPreVote:
		s.Transport.Send(NodeOf(m.GetFrom()), &peerpb.RaftMessage{RangeId: rangeID, WantSnapshot: m.GetTo()})
		return
	default:
		return
	}
	s.send(rangeID, answer)
}
