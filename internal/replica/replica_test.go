package replica

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// These tests run one real store, node 1, in simulated time, and play nodes 2
// and 3 by hand. That lets them send what a healthy peer rarely would.

var one, two, three = raftID(1, 1), raftID(1, 2), raftID(1, 3)

type simulated struct{ began time.Time }

func (simulated) Wall() time.Time       { return time.Now() }
func (s simulated) Mono() time.Duration { return time.Since(s.began) }
func (s simulated) Boot() time.Duration { return time.Hour + s.Mono() }

type script struct {
	*testing.T
	store *Store
	r     *Replica

	mu   sync.Mutex
	sent []*peerpb.RaftMessage
}

func (s *script) Send(node uint64, m *peerpb.RaftMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if node == 2 || m.Beat == nil {
		s.sent = append(s.sent, m)
	}
	return true
}

func (s *script) SendSnapshot(context.Context, uint64, func(func(*peerpb.SnapshotChunk) error) error) error {
	return errors.New("no snapshot is expected")
}

func (s *script) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// play runs a test on a store whose last run left the mark lead ahead of now, or
// that has had no run if lead is 0.
func play(t *testing.T, lead time.Duration, test func(*script)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{T: t}
		cfg := Config{
			Node: 1, FS: vfs.NewMem(), Dir: "/", CacheBytes: 1 << 20, LogBytes: 1 << 20, Source: simulated{time.Now()}, Transport: s,
			Clock: hlc.NewClock(func() hlc.Timestamp { return hlc.FromTime(time.Now()) }, 500*time.Millisecond), Logger: slog.New(slog.DiscardHandler),
		}
		cfg.Space = disk.NewSpace(cfg.FS, cfg.Dir, cfg.Logger)
		if lead != 0 {
			cfg.StartMark = cfg.Clock.Physical().Add(lead)
		}
		var err error
		s.store, err = Open(cfg)
		s.check(err)
		b := s.store.db.NewBatch()
		s.check(state.Save(b, &peerpb.RangeState{Index: 1, Term: 1, Range: &peerpb.Descriptor{Id: 1, Space: uint32(state.UserSpace), Generation: 1, Voters: []uint64{one, two, three}}}))
		s.check(errors.Join(b.Commit(pebble.NoSync), b.Close(), s.store.load()))
		s.r = s.store.Replica(1)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- s.store.Run(ctx) }()
		defer func() {
			cancel()
			s.check(errors.Join(<-done, s.store.Close()))
		}()
		test(s)
	})
}

// take returns and forgets what the store has sent.
func (s *script) take() (messages []*raftpb.Message, beats, acks []*peerpb.Beat) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.sent {
		switch {
		case m.Beat != nil:
			beats = append(beats, m.Beat)
		case m.Ack != nil:
			acks = append(acks, m.Ack)
		case m.Raft != nil:
			message := new(raftpb.Message)
			s.check(proto.Unmarshal(m.Raft, message))
			messages = append(messages, message)
		}
	}
	s.sent = nil
	return messages, beats, acks
}

func (s *script) sentAny(kind raftpb.MessageType) bool {
	messages, _, _ := s.take()
	return slices.ContainsFunc(messages, func(m *raftpb.Message) bool { return m.GetType() == kind && !m.GetReject() })
}

func (s *script) deliver(from uint64, kind raftpb.MessageType, term uint64, m *raftpb.Message) {
	m.Type, m.From, m.To, m.Term = kind.Enum(), &from, &one, &term
	data, err := proto.Marshal(m)
	s.check(errors.Join(err, s.store.Receive(NodeOf(from), &peerpb.RaftMessage{RangeId: 1, Raft: data})))
	synctest.Wait()
}

// beatFrom2 reports whether the store promised.
func (s *script) beatFrom2(term uint64, boundAhead time.Duration) bool {
	s.check(s.store.Receive(2, &peerpb.RaftMessage{Beat: &peerpb.Beat{
		Bound: uint64(s.store.Clock.Physical().Add(boundAhead)), Ranges: []*peerpb.RangeBeat{{RangeId: 1, Term: term, Leader: two, Follower: one}},
	}}))
	_, _, acks := s.take()
	return len(acks[0].Ranges) == 1
}

// votesFor3 reports whether the store grants a vote, or stands itself.
func (s *script) votesFor3(term uint64, context string) bool {
	s.deliver(three, raftpb.MsgVote, term, &raftpb.Message{Index: new(uint64(99)), LogTerm: new(term - 1), Context: []byte(context)})
	messages, _, _ := s.take()
	return slices.ContainsFunc(messages, func(m *raftpb.Message) bool {
		return m.GetType() == raftpb.MsgVoteResp && !m.GetReject() || m.GetType() == raftpb.MsgPreVote
	})
}

// elect makes the store the leader of term 2, with its first entry, index 2, uncommitted.
func (s *script) elect() {
	time.Sleep(electionTime + electionJitter + beatInterval)
	s.deliver(two, raftpb.MsgPreVoteResp, 2, new(raftpb.Message))
	s.deliver(two, raftpb.MsgVoteResp, 2, new(raftpb.Message))
}

func (s *script) commit(index uint64) {
	s.deliver(two, raftpb.MsgAppResp, 2, &raftpb.Message{Index: &index})
}

// nextBeat returns the next beat for node 2.
func (s *script) nextBeat() *peerpb.Beat {
	s.take()
	time.Sleep(beatInterval)
	_, beats, _ := s.take()
	return beats[len(beats)-1]
}

func (s *script) ack(beat *peerpb.Beat) {
	s.check(s.store.Receive(2, &peerpb.RaftMessage{Ack: beat}))
}

func (s *script) lead() {
	s.elect()
	s.commit(2)
	s.ack(s.nextBeat())
}

func (s *script) get(key string) (*peerpb.Page, error) {
	now, err := s.store.Clock.Now()
	s.check(err)
	return s.r.Read(s.Context(), &peerpb.Read{Start: []byte(key), Timestamp: uint64(now), Limit: uint64(now.Add(time.Second)), Current: true}, false)
}

func (s *script) serves() bool {
	_, err := s.get("k")
	return err == nil
}

// put returns the stamp of a write that is now in flight, and where its error will come.
func (s *script) put(ctx context.Context, key string) (hlc.Timestamp, <-chan error) {
	cmd, done := &peerpb.Command{Key: []byte(key), Record: []byte(key), Sequence: 1, Deadline: uint64(hlc.Max)}, make(chan error, 1)
	go func() {
		_, err := s.r.Write(ctx, cmd)
		done <- err
	}()
	synctest.Wait()
	return hlc.Timestamp(cmd.Stamp), done
}

func TestAPromiseHoldsUntilBothClocksHavePassedIt(t *testing.T) {
	for name, tc := range map[string]struct{ boundAhead, holds time.Duration }{
		"the boot clock":   {0, leaseDuration},
		"the hybrid clock": {2 * leaseDuration, 2 * leaseDuration},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 0, func(s *script) {
				if !s.beatFrom2(2, tc.boundAhead) {
					s.Fatal("no promise")
				}
				// An answer from a later term makes Raft forget its leader.
				s.deliver(three, raftpb.MsgAppResp, 3, new(raftpb.Message))
				if time.Sleep(tc.holds - time.Millisecond); s.votesFor3(4, "") {
					s.Fatal("it voted before its promise was over")
				}
				if time.Sleep(2 * time.Millisecond); !s.votesFor3(4, "") {
					s.Fatal("it did not vote afterwards")
				}
				if s.beatFrom2(2, 0) {
					s.Fatal("it promised a leader of an earlier term")
				}
			})
		})
	}
}

func TestARestartedNodeKeepsThePromisesThatItForgot(t *testing.T) {
	play(t, time.Second, func(s *script) {
		if time.Sleep(time.Second + leaseDuration - time.Millisecond); s.votesFor3(2, "") {
			s.Fatal("it voted before its mark and a lease had passed")
		}
		if time.Sleep(2 * time.Millisecond); !s.votesFor3(2, "") {
			s.Fatal("it did not vote afterwards")
		}
	})
}

func TestAHandoverReleasesPromises(t *testing.T) {
	play(t, 0, func(s *script) {
		if s.beatFrom2(2, leaseDuration); !s.votesFor3(3, transferContext) {
			s.Fatal("it kept its promise to a leader that had handed over")
		}
	})
}

func TestALeaderNeedsItsOwnEntryAndAMajoritysPromises(t *testing.T) {
	play(t, 0, func(s *script) {
		s.elect()
		if s.ack(s.nextBeat()); s.serves() || s.r.Closed(nil) != 0 {
			s.Fatal("it served or closed before an entry of its term was applied")
		}
		if s.commit(2); !s.serves() {
			s.Fatal("it does not serve")
		}
	})
	play(t, 0, func(s *script) {
		s.elect()
		s.commit(2)
		beat := s.nextBeat()
		beat.Ranges[0].Term--
		if s.ack(beat); s.serves() {
			s.Fatal("it served on a promise for another term")
		}
	})
}

func TestALeaseCountsFromTheSendingOfItsBeat(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		beat := s.nextBeat()
		time.Sleep(leaseDuration / 2)
		s.ack(beat)
		end := time.Duration(beat.Sent) + leaseDuration - leaseMargin
		if time.Sleep(end - s.store.Source.Boot() - time.Millisecond); !s.serves() {
			s.Fatal("the lease ended early")
		}
		if time.Sleep(time.Millisecond); s.serves() {
			s.Fatal("the lease outlived its beat")
		}
		if time.Sleep(leaseMargin + 2*beatInterval); s.r.Leader() != 0 {
			s.Fatal("it did not step down")
		}
	})
}

func TestAcknowledgedBeatsKeepALeaderWhoseEntriesAreSlow(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		s.put(s.Context(), "large")
		for range 10 * time.Second / beatInterval {
			s.ack(s.nextBeat())
		}
		if !s.serves() {
			s.Fatal("it lost its lease")
		}
	})
}

func TestNothingIsServedOrClosedAboveTheBound(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		beat := s.nextBeat()
		s.ack(beat)
		bound := hlc.Timestamp(beat.Bound)
		time.Sleep(leaseDuration / 2)
		_, err := s.store.Clock.Update(bound) // a message from a fast clock
		if s.check(err); s.serves() {
			s.Fatal("it served above the bound")
		}
		if closed := hlc.Timestamp(s.nextBeat().Ranges[0].Closed); closed != bound {
			s.Fatalf("it closed %v, and the bound is %v", closed, bound)
		}
	})
}

func TestAWriteInFlightHoldsBackItsKeyAndTheClosedTimestamp(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		ctx, cancel := context.WithCancel(s.Context())
		stamp, done := s.put(ctx, "k")
		// It stays in flight when its caller has gone.
		if cancel(); kvpb.AsError(<-done).GetCode() != kvpb.Error_OUTCOME_UNKNOWN {
			s.Fatal("the caller was not told that the outcome is unknown")
		}
		if _, err := s.get("k"); !errors.Is(err, ErrWouldWait) {
			s.Fatalf("a read of its key got %v", err)
		}
		if _, err := s.r.Read(s.Context(), &peerpb.Read{Kind: peerpb.Read_SCAN, MaxItems: 1, Timestamp: uint64(stamp)}, false); !errors.Is(err, ErrWouldWait) {
			s.Fatalf("a scan over its key got %v", err)
		}
		_, err := s.get("other")
		s.check(err)
		if closed := hlc.Timestamp(s.nextBeat().Ranges[0].Closed); closed >= stamp {
			s.Fatalf("it closed %v with %v in flight", closed, stamp)
		}
		s.commit(3)
		if page, err := s.get("k"); err != nil || page.Version == 0 || s.r.Closed(nil) < stamp {
			s.Fatalf("after the commit: %v, %v, closed at %v", page, err, s.r.Closed(nil))
		}
	})
}

func TestADeposedLeaderCallsItsProposalsUnknown(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		_, done := s.put(s.Context(), "k")
		s.deliver(three, raftpb.MsgHeartbeat, 3, new(raftpb.Message))
		if err := <-done; kvpb.AsError(err).GetCode() != kvpb.Error_OUTCOME_UNKNOWN || s.serves() {
			s.Fatalf("the write got %v", err)
		}
	})
}

func TestALeaderThatBeginsAHandoverNeverServesAgainInItsTerm(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		beat, done := s.nextBeat(), make(chan error)
		go func() { done <- s.r.Transfer(s.Context(), &peerpb.Transfer{Node: 2}) }()
		if !s.sentAny(raftpb.MsgTimeoutNow) {
			s.Fatal("no handover began")
		}
		if time.Sleep(3 * beatInterval); !s.sentAny(raftpb.MsgTimeoutNow) {
			s.Fatal("a successor that was busy is not told again")
		}
		// That message may arrive at any later time, however well node 2 answers now.
		for range 2 * leaseDuration / beatInterval {
			s.deliver(two, raftpb.MsgHeartbeatResp, 2, new(raftpb.Message))
			if s.ack(beat); s.serves() {
				s.Fatal("it served after the handover began")
			}
			time.Sleep(beatInterval)
		}
		if err := <-done; err == nil || s.r.Leader() != 0 {
			s.Fatalf("the transfer got %v, and node %d leads", err, s.r.Leader())
		}
	})
}

func TestAnElectionIsWonHoweverSlowlyVotesCome(t *testing.T) {
	play(t, 0, func(s *script) {
		const slow = 2 * time.Second
		for term := uint64(2); s.r.Leader() != 1; term++ {
			if term > 2+maxDoublings {
				s.Fatal("no election lasted long enough")
			}
			for !s.sentAny(raftpb.MsgPreVote) {
				time.Sleep(beatInterval)
			}
			s.deliver(two, raftpb.MsgPreVoteResp, term, new(raftpb.Message))
			time.Sleep(slow)
			s.deliver(two, raftpb.MsgVoteResp, term, new(raftpb.Message))
		}
	})
}

// remove has the leader propose to remove a node, and returns the entry's index.
func (s *script) remove(node uint64) uint64 {
	s.check(s.r.ProposeChange(s.r.Descriptor(), Remove, node))
	synctest.Wait()
	index, err := s.store.log.Group(s.r.group).LastIndex()
	s.check(err)
	return index
}

func TestALeaderLeftAloneDuringAHandoverServesAgain(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		s.commit(s.remove(3))
		last, done := s.remove(2), make(chan error)
		go func() { done <- s.r.Transfer(s.Context(), &peerpb.Transfer{Node: 2}) }()
		if synctest.Wait(); s.serves() {
			s.Fatal("no handover began")
		}
		s.commit(last)
		if err := <-done; err == nil || !s.serves() {
			s.Fatalf("the transfer got %v, and serving is %v", err, s.serves())
		}
	})
}

func TestARemovedReplicaStillVotesAfterARestart(t *testing.T) {
	play(t, 0, func(s *script) {
		s.check(s.r.machine.ChangeReplicas(2, 1, []uint64{two, three}, nil))
		s.check(s.store.load())
		if s.r = s.store.Replica(1); !s.votesFor3(2, "") {
			s.Fatal("it did not vote")
		}
		d := s.r.Descriptor()
		if s.check(s.store.Discard(s.Context(), &peerpb.RangeInfo{Range: d})); s.store.Replica(1) == nil {
			s.Fatal("it was deleted before a majority had its removal")
		}
		s.check(s.store.Discard(s.Context(), &peerpb.RangeInfo{Range: d, Settled: true}))
		if _, err := s.r.ReadClosed(&peerpb.Read{Start: []byte("k")}); err == nil || s.store.Replica(1) != nil {
			s.Fatalf("after its deletion a read got %v", err)
		}
	})
}

func TestAFollowerClosesATimestampOnlyOnceItHasTheIndex(t *testing.T) {
	var c closed
	for i := range uint64(3 * maxNotices) {
		c.add(notice{hlc.Timestamp(100 + i), 10 + i}, 9)
	}
	for _, step := range []struct {
		applied uint64
		want    hlc.Timestamp
	}{{9, 0}, {10, 100}, {12, 102}, {32, 106}, {33, 123}} {
		if c.advance(step.applied, 0); c.timestamp != step.want {
			t.Errorf("at index %d it closed %d, want %d", step.applied, c.timestamp, step.want)
		}
	}
}

func TestOnlyCurrentVotersCountTowardsALease(t *testing.T) {
	var l lease
	g := grant{sent: time.Hour, bound: 100}
	l.add(one, g, []uint64{one})
	if !l.covers(time.Hour, 100) {
		t.Error("a sole voter has no lease")
	}
	voters := []uint64{one, two}
	if l.recount(voters); l.covers(time.Hour, 100) {
		t.Error("one of two voters has a lease")
	}
	if l.add(three, g, voters); l.covers(time.Hour, 100) {
		t.Error("a learner's promise counted")
	}
	if l.add(two, g, voters); !l.covers(time.Hour, 100) {
		t.Error("both voters together have no lease")
	}
}

func TestALearnerMakesNoMajority(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		s.check(s.r.ProposeChange(s.r.Descriptor(), AddLearner, 4))
		synctest.Wait()
		s.commit(3)
		_, done := s.put(s.Context(), "k")
		s.deliver(s.r.Descriptor().Learners[0], raftpb.MsgAppResp, 2, &raftpb.Message{Index: new(uint64(4))})
		if len(done) > 0 {
			s.Fatal("a write that only a learner holds was answered")
		}
		s.commit(4)
		s.check(<-done)
	})
}

func TestASplitInFlightHoldsBackTheKeysThatItGivesAway(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		go func() {
			_, _ = s.r.Write(s.Context(), &peerpb.Command{Kind: peerpb.Command_SPLIT, Key: []byte("m"), NewRange: 9})
		}()
		synctest.Wait()
		if _, err := s.get("z"); !errors.Is(err, ErrWouldWait) || !s.serves() {
			s.Fatalf("a read of the right half got %v, and the left is served: %v", err, s.serves())
		}
		s.commit(3)
		if _, err := s.get("z"); kvpb.AsError(err).GetCode() != kvpb.Error_UNAVAILABLE {
			s.Fatalf("after the split it got %v", err)
		}
		if child := s.store.Replica(9); child.Closed(nil) < s.r.Closed(nil) {
			s.Fatalf("the new range is closed at %v, and its parent at %v", child.Closed(nil), s.r.Closed(nil))
		}
	})
}

func TestARangeWithoutAMajorityDoesNotPinTheLog(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		s.put(s.Context(), "stuck")
		for i := range uint64(2 * catchUpFactor) { // as the node's other ranges would
			s.check(s.store.log.Append([]raftlog.Update{{Group: 7, Entries: []*raftpb.Entry{{Index: new(i + 1), Term: new(uint64(1)), Data: make([]byte, s.store.LogBytes)}}}}))
		}
		synctest.Sleep(2 * truncateInterval)
		entries, err := s.store.log.Group(s.r.group).Entries(3, 4, 1<<20)
		if size := s.store.log.Size(); size > catchUpFactor*s.store.LogBytes || err != nil || !bytes.Contains(entries[0].Data, []byte("stuck")) {
			s.Fatalf("the log has %d bytes, and its entry is %v, %v", size, entries, err)
		}
	})
}
