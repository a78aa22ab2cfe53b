package replica

import (
	"slices"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestARangeThatCommitsNothingSendsItsCallersAway(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		_, stuck := s.put(s.Context(), "k")
		for end := time.Now().Add(stuckTime + 2*beatInterval); time.Now().Before(end); {
			s.ack(s.nextBeat())
		}
		_, refused := s.put(s.Context(), "other")
		if len(stuck) == 0 || len(refused) == 0 {
			s.Fatal("a caller still waits")
		}
		if first, second := kvpb.AsError(<-stuck), kvpb.AsError(<-refused); first.GetCode() != kvpb.Error_OUTCOME_UNKNOWN || second.GetCode() != kvpb.Error_UNAVAILABLE {
			s.Fatalf("the write in flight got %v, and the next %v", first, second)
		}
		if s.serves() {
			s.Fatal("it read a key past a write that may yet apply")
		}
		s.commit(3)
		if page, err := s.get("k"); err != nil || page.Version == 0 {
			s.Fatalf("after the commit: %v, %v", page, err)
		}
	})
}

func TestAFullFollowerGetsTheLeaseOnlyFromALeaderThatMustYield(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		beat := s.nextBeat()
		beat.Full = true
		s.ack(beat)
		offered := func() bool {
			_, followers := s.r.Followers()
			return slices.ContainsFunc(followers, Follower.CanLead)
		}
		if offered() {
			s.Fatal("a leader with room would hand over to it")
		}
		if s.store.Drain(); !offered() {
			s.Fatal("a leader that is stopping would not")
		}
	})
}
