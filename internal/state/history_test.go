package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/txn"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func readAt(m *Machine, ts hlc.Timestamp, current bool) map[string]string {
	got := map[string]string{}
	for _, v := range must(m.engine.ReadPage(m.State().Range, &peerpb.Read{Kind: peerpb.Read_SCAN}, mvcc.View{Timestamp: ts, Current: current})).Versions {
		got[string(v.Key)] = fmt.Sprint(string(v.Value), " ", v.Expires)
	}
	return got
}

// Two machines get the same puts, deletions, expiries and backfills. One is also
// collected, a few versions at a time, with passes given up halfway.
func TestEventsDiffsAndCollectionAgreeWithReads(t *testing.T) {
	for seed := range uint64(10) {
		random, whole, collected := rand.New(rand.NewPCG(seed, 1)), newMachine(t), newMachine(t)
		now, removed := epoch, 0
		stamp := func(cmd *peerpb.Command) *peerpb.Command {
			now++
			cmd.Stamp, cmd.Sequence, cmd.Deadline = uint64(now), uint64(now), uint64(hlc.Max)
			return cmd
		}
		for step := range 150 {
			floor := max(hlc.Timestamp(collected.State().Threshold), epoch)
			since := func() hlc.Timestamp { return floor + hlc.Timestamp(random.Uint64N(uint64(now-floor)+1)) }
			v := &kvpb.Version{Key: []byte{'a' + byte(random.IntN(4))}, Timestamp: uint64(since() + 1), Deleted: random.IntN(4) == 0}
			cmd := stamp(&peerpb.Command{Kind: peerpb.Command_COMMIT, Versions: []*kvpb.Version{v}, Backfill: random.IntN(3) == 0, RetentionMs: 1000})
			if !v.Deleted {
				if v.Value = fmt.Append(nil, random.IntN(3)); random.IntN(2) == 0 {
					v.Expires = v.Timestamp + 1 + random.Uint64N(30)
				}
			}
			apply(whole, cmd)
			apply(collected, cmd)
			if step%10 == 0 {
				must(0, collected.engine.DB.Flush())
				apply(collected, stamp(&peerpb.Command{Kind: peerpb.Command_COLLECT, At: uint64(since())}))
				floor = hlc.Timestamp(collected.State().Threshold)
				garbage, _, err := collected.engine.Garbage(collected.State(), nil, floor)
				if must(0, err); len(garbage.Versions) > 0 {
					garbage.Versions = garbage.Versions[:1+random.IntN(len(garbage.Versions))]
					removed += len(garbage.Versions)
					apply(collected, stamp(garbage))
				}
				must(collected.engine.PruneMarkers(Marker{}, now, func([]byte) hlc.Timestamp { return floor }))
			}

			from := since()
			for _, current := range []bool{false, true} {
				if got, want := readAt(collected, from, current), readAt(whole, from, current); !maps.Equal(got, want) {
					t.Fatalf("seed %d, step %d: at %v it reads %v, want %v", seed, step, from, got, want)
				}
			}
			patched := readAt(whole, from, false)
			for _, v := range must(collected.engine.ReadPage(collected.State().Range, &peerpb.Read{Kind: peerpb.Read_DIFF, From: uint64(from)}, mvcc.View{Timestamp: now})).Versions {
				old := patched[string(v.Key)]
				if patched[string(v.Key)] = fmt.Sprint(string(v.Value), " ", v.Expires); v.Deleted {
					delete(patched, string(v.Key))
				}
				if old == patched[string(v.Key)] || (v.Previous != nil) != (old != "") {
					t.Fatalf("seed %d, step %d: the diff has %v, and the key was %q", seed, step, v, old)
				}
			}
			if want := readAt(whole, now, false); !maps.Equal(patched, want) {
				t.Fatalf("seed %d, step %d: the diff leads to %v, want %v", seed, step, patched, want)
			}
			for replayed := readAt(whole, from, true); from < now; {
				page := must(collected.engine.Changes(collected.State(), new(kvpb.Span), from, now, 1+random.IntN(200), nil))
				for _, e := range page.Events {
					if _, had := replayed[string(e.Key)]; e.Type == kvpb.Event_EXPIRE && !had || hlc.Timestamp(e.Timestamp) <= from {
						t.Fatalf("seed %d, step %d: %v came after %v", seed, step, e, replayed)
					}
					if !e.Superseded {
						if replayed[string(e.Key)] = fmt.Sprint(string(e.Value), " ", e.Expires); e.Type != kvpb.Event_PUT {
							delete(replayed, string(e.Key))
						}
					}
				}
				if from = hlc.Timestamp(page.Timestamp); !maps.Equal(replayed, readAt(whole, from, true)) {
					t.Fatalf("seed %d, step %d: at %v the events give %v, want %v", seed, step, from, replayed, readAt(whole, from, true))
				}
			}
		}
		if removed < 50 {
			t.Errorf("seed %d: only %d versions were collected", seed, removed)
		}
	}
}

func TestWhatExpiresAfterItWasReadFailsTheCommit(t *testing.T) {
	m, key := newMachine(t), []byte("k")
	at := func(n uint64) uint64 { return uint64(epoch) + n }
	apply(m, &peerpb.Command{Kind: peerpb.Command_COMMIT, Stamp: at(1), Versions: []*kvpb.Version{{Key: key, Expires: at(10)}}, Sequence: 1, Deadline: at(99)})
	reads := []*kvpb.Span{kvpb.Point(key)}
	share := apply(m, &peerpb.Command{
		Kind: peerpb.Command_COMMIT, Stamp: at(5), Snapshot: at(2), Reads: reads, Attempt: &peerpb.Attempt{Id: key, Deadline: at(99), Share: &peerpb.Share{Span: reads[0]}},
	})[0]
	for stamp, want := range map[uint64]peerpb.Result_Standing{at(9): peerpb.Result_COMMITTED, at(10): peerpb.Result_ABORTED} {
		other := &peerpb.Result{Standing: peerpb.Result_PREPARED, Stamp: stamp, ValidUntil: uint64(hlc.Max)}
		if got := txn.Decide([]*peerpb.Result{share, other}); got.Standing != want {
			t.Errorf("at %d it is %v", stamp-at(0), got)
		}
	}
	late := apply(m, &peerpb.Command{Kind: peerpb.Command_COMMIT, Stamp: at(10), Snapshot: at(2), Reads: reads, Sequence: 2, Deadline: at(99)})[0]
	if late.Error.GetCode() != kvpb.Error_CONFLICT {
		t.Errorf("in one range it got %v", late)
	}
}

func TestAFenceThatIsStuckBlocksNoRenewalAndNothingAfterItsLease(t *testing.T) {
	m, n := newMachine(t), uint64(0)
	run := func(after time.Duration, cmd *peerpb.Command) *peerpb.Result {
		n++
		cmd.Key, cmd.Stamp, cmd.Sequence, cmd.Deadline, cmd.TtlMs = []byte("l"), uint64(epoch.Add(after)), n, uint64(hlc.Max), 10
		return apply(m, cmd)[0]
	}
	lock := func(id string, token uint64) *peerpb.Command {
		return &peerpb.Command{Kind: peerpb.Command_LOCK, Claimant: &peerpb.Claimant{Id: []byte(id)}, Token: token}
	}
	const ms = time.Millisecond
	run(0, lock("a", 0))
	run(1*ms, &peerpb.Command{
		Kind: peerpb.Command_COMMIT, System: true, Fence: &kvpb.Fence{Token: 1},
		Attempt: &peerpb.Attempt{Id: []byte("fence"), Deadline: uint64(hlc.Max), Share: &peerpb.Share{Span: kvpb.Point([]byte("l"))}},
	})
	renewal, release, next := run(2*ms, lock("a", 1)), run(3*ms, &peerpb.Command{Kind: peerpb.Command_UNLOCK}), run(20*ms, lock("b", 0))
	if renewal.Value != 1 || release.BlockedBy == nil || next.Value != 2 {
		t.Errorf("the renewal got %v, a release %v, and the next %v", renewal, release, next)
	}
}
