package node_test

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestAWatchThatDisconnectsAtEveryMarkOfABacklogMissesNothing(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	carve(t, kv, "b", "n2")
	// One range has far more than a round of events, and the other would let a mark run ahead.
	const rounds, keys = 30, 40
	from := must(kv.Now(ctx))
	for range rounds {
		load(t, kv, "a", keys, 10_000)
	}
	last, seen := must(kv.Put(ctx, "b", nil)).Timestamp, 0
	for i := 0; from < last; i++ {
		for e, err := range through(t, c, i%3).Watch(ctx, client.Span{}, client.From(from), client.Progress(time.Millisecond)) {
			if check(err); e.Type != client.EventProgress {
				if seen++; e.Timestamp <= from {
					t.Fatalf("%s at %v came after the mark %v", e.Key, e.Timestamp, from)
				}
			}
			if e.Last && e.Timestamp > from {
				from = e.Timestamp
				break
			}
		}
	}
	if seen != rounds*keys+1 {
		t.Errorf("it saw %d of %d changes", seen, rounds*keys+1)
	}
}

func TestAWatchThatLosesItsNodeAmongTheInitialKeysGoesOn(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	lead(t, c, 0)
	const keys, batch = 300, 100 // more bytes than the stream buffers
	kv, name := through(t, c), func(i int) string { return fmt.Sprintf("k%d%06d", i/batch, i%batch) }
	for i := range keys / batch {
		load(t, kv, fmt.Sprint("k", i), batch, 100_000)
	}
	next := follow(t, kv, client.Prefix("k"), client.Initial())
	began := must(next()).Timestamp
	c.Crash(rand.New(rand.NewPCG(4, 4)), 0)
	deleted := must(kv.Delete(ctx, name(keys-1)))
	for i := 1; i < keys; i++ {
		if e := must(next()); e.Key != name(i) || e.Timestamp != began || e.Type != client.EventPut {
			t.Fatalf("event %d is a %s of %s at %v, and the watch began at %v", i, e.Type, e.Key, e.Timestamp, began)
		}
	}
	if e := must(next()); e.Type != client.EventDelete || e.Timestamp != deleted.Timestamp {
		t.Errorf("the first change is a %s of %s at %v", e.Type, e.Key, e.Timestamp)
	}
}

func TestAWatchOnAReplicaThatNeedsASnapshotNeverGoesBack(t *testing.T) {
	t.Parallel()
	var snapshots atomic.Int64
	ctx, c := deadline(t), nodetest.Start(t, 3, smallLog, watchLog("installed a snapshot", &snapshots))
	lead(t, c, 0)
	kv, behind := through(t, c, 0, 1), through(t, c, 2)
	var written int64
	write := func() client.WriteResult {
		result := must(kv.Increment(ctx, "n", 1))
		written = result.Value
		return result
	}
	old := follow(t, behind, client.Key("n"))
	write()

	// The second watch begins from a cursor that its node has yet to hear of.
	var cursor client.WriteResult
	resumed := make(chan client.Event, 1)
	outrunLog(t, c, &snapshots, func() {
		check(behind.SetNetwork(ctx, true, 0))
		if result := write(); cursor.Value == 0 {
			cursor = result
			go func() {
				defer close(resumed)
				for e, err := range behind.Watch(ctx, client.Key("n"), client.From(result.Timestamp)) {
					if err != nil {
						t.Errorf("the resumed watch failed: %v", err)
					}
					resumed <- e
					return
				}
			}()
		}
		write()
	}, func() { check(behind.SetNetwork(ctx, false, 0)) })
	must(kv.Split(ctx, "n"))
	write()

	if e := <-resumed; string(e.Value) != fmt.Sprint(cursor.Value+1) {
		t.Errorf("from %d, the resumed watch began with %+v", cursor.Value, e)
	}
	for n := range written {
		if e := must(old()); string(e.Value) != fmt.Sprint(n+1) {
			t.Fatalf("event %d is %+v", n+1, e)
		}
	}
}
