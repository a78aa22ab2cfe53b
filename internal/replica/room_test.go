package replica

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const reserve = 1 << 20

func (s *script) leaveFree(bytes uint64) {
	s.store.FS.(*vfs.MemFS).TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: bytes, TotalBytes: 4 * reserve})
	_, err := s.store.Space.Reserve(reserve)
	s.check(err)
}

// takes reports whether the store acknowledges an entry of one command from node 2.
func (s *script) takes(index, commit uint64, kind peerpb.Command_Kind) bool {
	data, err := state.Encode([]*peerpb.Command{{Kind: kind, Key: []byte("k"), Stamp: index, Record: []byte("r"), Sequence: index, Deadline: uint64(hlc.Max)}})
	s.check(err)
	s.take()
	s.deliver(two, raftpb.MsgApp, 2, &raftpb.Message{
		Index: new(index - 1), LogTerm: new(min(index-1, 2)), Commit: &commit, Entries: []*raftpb.Entry{{Index: &index, Term: new(uint64(2)), Data: data}},
	})
	return s.sentAny(raftpb.MsgAppResp)
}

// follow2 lets time pass with node 2 as the leader.
func (s *script) follow2(d time.Duration) {
	for until := time.Now().Add(d); !time.Now().After(until); time.Sleep(beatInterval) {
		s.beatFrom2(2, 0)
	}
}

func TestAnExhaustedFollowerTakesDeletesAndWhatCannotCommitWithoutIt(t *testing.T) {
	play(t, 0, func(s *script) {
		if s.leaveFree(reserve * 3 / 4); !s.takes(2, 1, peerpb.Command_PUT) {
			s.Fatal("it declined data with more than half of its reserve left")
		}
		if s.leaveFree(reserve / 4); !s.takes(3, 2, peerpb.Command_DELETE) {
			s.Fatal("it declined a deletion")
		}
		for range 2 {
			if s.takes(4, 3, peerpb.Command_PUT) {
				s.Fatal("it took data at once")
			}
		}
		if s.follow2(declinePause); !s.takes(4, 3, peerpb.Command_PUT) {
			s.Fatal("it declined an entry that the others could not commit")
		}
		if s.takes(5, 4, peerpb.Command_PUT) {
			s.Fatal("it took the next one too")
		}
		if s.follow2(declinePause); s.takes(5, 5, peerpb.Command_PUT) {
			s.Fatal("it took data that the others have committed")
		}
		if s.leaveFree(2 * reserve); !s.takes(5, 5, peerpb.Command_PUT) {
			s.Fatal("it declined data although it has room again")
		}
	})
}

func TestALeaderAdmitsDataOnlyWhileAMajorityHasRoom(t *testing.T) {
	play(t, 0, func(s *script) {
		s.lead()
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		refusal := func(key string) kvpb.Error_Code {
			if _, done := s.put(ctx, key); len(done) > 0 {
				return kvpb.AsError(<-done).Code
			}
			return -1
		}
		s.put(ctx, "in flight")
		beat := s.nextBeat()
		beat.Full = true
		if s.ack(beat); refusal("k") != kvpb.Error_UNAVAILABLE {
			s.Error("with one node full and one silent, the write was not sent away")
		}
		if s.leaveFree(reserve - 1); refusal("k") != kvpb.Error_NO_SPACE {
			s.Error("with two nodes full, the write was not refused")
		}
		if code := refusal("in flight"); code != -1 {
			s.Errorf("the copy of a write that may yet commit got %v", code)
		}
	})
}

func TestASpentNodeHoldsBackDeletions(t *testing.T) {
	play(t, 0, func(s *script) {
		if s.leaveFree(reserve / 32); s.takes(2, 2, peerpb.Command_COLLECT) {
			s.Error("it took them as a follower")
		}
	})
	play(t, 0, func(s *script) {
		s.lead()
		s.leaveFree(reserve / 32)
		if _, err := s.r.Write(s.Context(), &peerpb.Command{Kind: peerpb.Command_DELETE}); kvpb.AsError(err).GetCode() != kvpb.Error_UNAVAILABLE {
			s.Errorf("as the leader it answered %v", err)
		}
	})
}

func TestAFullNodeTakesOnlyASnapshotThatFreesRoom(t *testing.T) {
	play(t, 0, func(s *script) {
		s.takes(2, 2, peerpb.Command_PUT)
		held := s.r.State().Bytes
		refused := func(bytes uint64) bool {
			err := s.store.ReceiveSnapshot(s.Context(), func() (*peerpb.SnapshotChunk, error) {
				return &peerpb.SnapshotChunk{Replica: one, Last: true, State: &peerpb.RangeState{Range: s.r.Descriptor(), Index: 9, Term: 2, Bytes: bytes}}, nil
			})
			if kvpb.AsError(err).GetCode() != kvpb.Error_NO_SPACE {
				s.check(err)
			}
			return err != nil
		}
		s.leaveFree(reserve / 4)
		s.deliver(two, raftpb.MsgApp, 2, &raftpb.Message{Entries: []*raftpb.Entry{{Index: new(uint64(3)), Data: s.entryAt(2)}}})
		s.mu.Lock()
		asked := slices.ContainsFunc(s.sent, func(m *peerpb.RaftMessage) bool { return m.SmallerThan == held })
		s.mu.Unlock()
		if !asked || !refused(held+1) || refused(held-1) {
			s.Errorf("it asked for a smaller copy: %v; its state is now %v", asked, s.r.State())
		}
	})
}

func (s *script) entryAt(index uint64) []byte {
	entries, err := s.store.log.Group(s.r.group).Entries(index, index+1, 1)
	s.check(err)
	return entries[0].Data
}
