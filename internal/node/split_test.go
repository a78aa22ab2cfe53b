package node_test

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func keysOf(items iter.Seq2[client.Item, error]) (keys []string) {
	for item, err := range items {
		check(err)
		keys = append(keys, item.Key)
	}
	return keys
}

func TestRangesSplitBySizeButNeverInsideAKey(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	ctx, c := deadline(t), nodetest.Start(t, 3, func(_ int, cfg *node.Config) { cfg.RangeBytes = limit })
	kv := through(t, c)
	load(t, kv, "k", 8000, 1000)
	for range 30 {
		must(kv.Put(ctx, "k004000", make([]byte, 100_000)))
	}
	nodetest.Eventually(t, "only the long history is over the limit", func() bool {
		large := slices.DeleteFunc(must(kv.Ranges(ctx)).Ranges, func(r *kvpb.RangeStatus) bool { return r.Bytes <= limit })
		return len(large) == 1 && string(large[0].Span.Start) == "k004000" && string(large[0].Span.End) == "k004001"
	})
	forward := keysOf(kv.Scan(ctx, client.Span{}))
	backward := keysOf(kv.Scan(ctx, client.Span{}, client.Reverse(), client.KeysOnly()))
	if slices.Reverse(backward); len(forward) != 8000 || !slices.IsSorted(forward) || !slices.Equal(forward, backward) {
		t.Errorf("scans gave %d and %d keys", len(forward), len(backward))
	}
	if got := keysOf(kv.Scan(ctx, client.Span{Start: "k003999"}, client.Limit(3))); !slices.Equal(got, forward[3999:4002]) {
		t.Errorf("a scan over three ranges gave %v", got)
	}
	if ranges := verify(t, kv); ranges < 9 || ranges > 32 {
		t.Errorf("there are %d ranges", ranges)
	}
}

func TestImportsAndSpanDeletesAreAtomicAcrossRanges(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	for i := range 3 {
		carve(t, kv, fmt.Sprintf("k%06d", 100*i+50), c.Config(i).Name)
	}
	stop := background(t, 3, func(worker int) {
		options := [][]client.Option{nil, {client.MaxStaleness(time.Second)}, {client.Strict()}}[worker]
		if n, _, err := kv.Count(ctx, client.Prefix("k"), options...); err != nil || n != 0 && n != 300 {
			t.Errorf("reader %d counted %d, %v", worker, n, err)
		}
	})
	for range 20 {
		load(t, kv, "k", 300, 10)
		if deleted := must(kv.DeleteSpan(ctx, client.Prefix("k"))).Deleted; deleted != 300 {
			t.Fatalf("it deleted %d", deleted)
		}
	}
	stop()

	past := must(kv.Now(ctx)).Add(-time.Hour)
	versions := []client.Version{{Key: "z", Timestamp: past}, {Key: "a", Timestamp: past}, {Key: "y", Timestamp: hlc.Max}}
	_, err := kv.Import(ctx, versions, client.Backfill())
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Item != 3 || len(keysOf(kv.Scan(ctx, client.Span{}))) != 0 {
		t.Fatalf("a backfill with a bad third version got %v", err)
	}
	must(kv.Import(ctx, versions[:2], client.Backfill()))
	if got := keysOf(kv.Scan(ctx, client.Span{}, client.At(past))); !slices.Equal(got, []string{"a", "z"}) {
		t.Errorf("the past holds %v", got)
	}
}

func TestASpanWithTooManyKeysInOneRangeIsDeletedInSteps(t *testing.T) {
	t.Parallel()
	ctx, kv := deadline(t), through(t, nodetest.Start(t, 1))
	const keys = kvpb.MaxRequestKeys + 20
	must(kv.Split(ctx, "k000010"))
	load(t, kv, "k", keys, 0)
	for range 2 {
		if got := must(kv.DeleteSpan(ctx, client.Prefix("k"), client.RequestID("once"))).Deleted; got != keys {
			t.Fatalf("it deleted %d", got)
		}
	}
}

func TestWhatAFollowerServedStaysTrueThroughSplitsAndLeaseMoves(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, follower := through(t, c, 0, 1), through(t, c, 2)
	b := openBank(t, kv, 1)
	stopBank := b.run()
	check(follower.SetNetwork(ctx, false, 20*time.Millisecond))
	var mu sync.Mutex
	var served []client.Item
	stop := background(t, 2, func(int) {
		if item, err := follower.Get(ctx, account(rand.IntN(accounts)), client.MaxStaleness(time.Minute), client.LocalOnly()); err == nil && item.Read.Follower {
			mu.Lock()
			defer mu.Unlock()
			if served = append(served, item); len(served) > 5000 {
				served = slices.DeleteFunc(served, func(client.Item) bool { return rand.IntN(4) == 0 })
			}
		}
	})
	for _, i := range rand.New(rand.NewPCG(6, 6)).Perm(accounts)[:12] {
		carve(t, kv, account(i), c.Config(i%2).Name)
		b.awaitMore()
	}
	stop()
	stopBank()
	if len(served) < 100 {
		t.Fatalf("the follower served only %d reads", len(served))
	}
	for _, item := range served {
		if again := must(kv.Get(ctx, item.Key, client.At(item.Read.Timestamp))); again.Timestamp != item.Timestamp {
			t.Fatalf("at %v the follower gave %s the version %v, and now it is %v", item.Read.Timestamp, item.Key, item.Timestamp, again.Timestamp)
		}
	}
}

func TestAScanIsNeverShortWhileAReplicaIsReplacedOrRemoved(t *testing.T) {
	t.Parallel()
	const keys = 10_000
	var installed atomic.Int64
	ctx, c := deadline(t), nodetest.Start(t, 3, watchLog("installed a snapshot", &installed), func(_ int, cfg *node.Config) {
		cfg.LogBytes, cfg.SnapshotRate = 256<<10, 8<<20
	})
	kv, third := through(t, c, 0, 1), through(t, c, 2)
	at := load(t, kv, "k", keys, 500)
	countOn(t, third, client.Prefix("k"), at)
	var whole atomic.Int64
	stop := background(t, 2, func(int) {
		n, _, err := third.Count(ctx, client.Prefix("k"), client.At(at), client.LocalOnly(), client.PageTimeout(time.Second))
		if err == nil && n != keys {
			t.Errorf("it counted %d", n)
		} else if err == nil {
			whole.Add(1)
		}
	})
	for round, crash := range []bool{false, true} {
		c.Stop(2)
		must(kv.Split(ctx, fmt.Sprintf("k%06d", 8000-4000*round)))
		load(t, kv, "a", 5000, 1000) // more than any log keeps
		before := installed.Load()
		c.Restart(2)
		if crash {
			nodetest.Eventually(t, "it has begun to install", func() bool { return installed.Load() > before })
			c.Crash(rand.New(rand.NewPCG(7, 7)), 2)
			c.Restart(2)
		}
		verify(t, kv)
		before = whole.Load()
		nodetest.Eventually(t, "it counts again", func() bool { return whole.Load() > before })
	}
	c.Add()
	decommission(t, kv, "n3")
	check(c.Wait(2))
	stop()
}

func TestAReplicaThatMissedAPromotionFollowsTheNewVoter(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 4)
	kv := through(t, c)
	var w tally
	stop := w.run(t, kv)
	holders := must(kv.Ranges(ctx)).Ranges[0].Replicas
	index := func(name string) int { return int(name[1] - '1') }
	b, absent := index(holders[1]), index(holders[2])
	d := 6 - index(holders[0]) - b - absent
	c.Stop(absent)
	must(kv.Configure(ctx, &kvpb.Settings{Replicas: 5}))
	awaitReplicas(t, kv, "n1 n2 n3 n4")
	lead(t, c, d)
	c.Restart(absent)
	c.Stop(b)
	w.awaitMore(t)
	stop()
	w.check(t, c, absent, d)
}

func TestSnapshotsAreThrottled(t *testing.T) {
	t.Parallel()
	const rate = 2 << 20
	c := nodetest.Start(t, 1, func(_ int, cfg *node.Config) { cfg.SnapshotRate = rate })
	kv := through(t, c)
	load(t, kv, "k", 3*rate/1000, 1000)
	began := time.Now()
	c.Add()
	awaitReplicas(t, kv, "n1 n2")
	if took := time.Since(began); took < 2*time.Second {
		t.Errorf("three seconds' worth took %v", took)
	}
}

func TestAVoterThatSkippedASplitCanStillElectTheNewRangesLeader(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3, func(_ int, cfg *node.Config) { cfg.LogBytes = 256 << 10 })
	kv := through(t, c, 0)
	c.Stop(2)
	must(kv.Put(ctx, "z", []byte("kept")))
	must(kv.Split(ctx, "m"))
	for range 3 {
		load(t, kv, "a", 3000, 1000)
	}
	c.Stop(1)
	c.Restart(0)
	c.Restart(2)
	wantValue(t, kv, "z", "kept")
}
