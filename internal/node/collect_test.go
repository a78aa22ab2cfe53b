package node_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func countVersions(t *testing.T, kv *client.Client, span client.Span, options ...client.Option) (n int) {
	for _, err := range kv.History(deadline(t), span, options...) {
		check(err)
		n++
	}
	return n
}

func TestHistoryIsCollectedByItselfButNotFromUnderAScan(t *testing.T) {
	t.Parallel()
	ctx, kv := deadline(t), through(t, nodetest.Start(t, 3))
	must(kv.Configure(ctx, &kvpb.Settings{RetentionMs: 1000}))
	first := must(kv.Put(ctx, "a", []byte("old"))).Timestamp
	must(kv.Put(ctx, "a", []byte("new")))
	must(kv.Put(ctx, "brief", nil, client.TTL(time.Millisecond)))
	nodetest.Eventually(t, "only the current value is left", func() bool { return countVersions(t, kv, client.Span{}) == 1 })
	_, err := kv.Get(ctx, "a", client.At(first))
	var info client.ReadInfo
	countVersions(t, kv, client.Key("a"), client.Info(&info))
	wantError(t, err, client.ErrTimestampRefused, "the oldest time that can be read is")
	if e, _ := errors.AsType[*client.Error](err); e.Oldest <= first || info.Collected < e.Oldest {
		t.Errorf("the read was told %v, and the history %v", e.Oldest, info.Collected)
	}
	_, err = kv.Put(ctx, "a", nil, client.At(first), client.Backfill())
	wantError(t, err, client.ErrTimestampRefused, "retention")

	load(t, kv, "k", 3000, 1000)
	seen := 0
	for item, err := range kv.Scan(ctx, client.Prefix("k")) {
		if check(err); seen == 0 {
			deleted := must(kv.DeleteSpan(ctx, client.Prefix("k"))).Timestamp
			nodetest.Eventually(t, "the deletion is long past the retention", func() bool { return must(kv.Now(ctx)).Sub(deleted) > 3*time.Second })
		}
		seen += len(item.Value) / 1000
	}
	if seen != 3000 {
		t.Errorf("the scan gave %d keys", seen)
	}
	verify(t, kv)
}

func TestAReadThatRacesCollectionIsWholeOrRefused(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, clients := through(t, c), []*client.Client{through(t, c, 0), through(t, c, 1), through(t, c, 2)}
	const keys = 3000
	var at, whole, refused atomic.Uint64
	at.Store(uint64(load(t, kv, "k", keys, 500)))
	stop := background(t, 4, func(worker int) {
		options := []client.Option{client.At(hlc.Timestamp(at.Load())), client.LocalOnly()}
		if worker == 3 {
			must(kv.Get(ctx, "k000000")) // the present is never too old
			return
		}
		n := 0
		for _, err := range clients[worker].Scan(ctx, client.Prefix("k"), options...) {
			if errors.Is(err, client.ErrTimestampRefused) {
				refused.Add(1)
			}
			if err != nil {
				return
			}
			n++
		}
		if whole.Add(1); n != keys {
			t.Errorf("a scan ended after %d keys", n)
		}
	})
	rises := func(count *atomic.Uint64) func() bool {
		before := count.Load()
		return func() bool { return count.Load() > before }
	}
	for range 11 {
		nodetest.Eventually(t, "a scan is whole", rises(&whole))
		next := load(t, kv, "k", keys, 500)
		must(kv.Collect(ctx, "k", next))
		nodetest.Eventually(t, "a scan is refused", rises(&refused))
		at.Store(uint64(next))
	}
	stop()
}

func TestDeletedKeysStayDeletedWhereverCollectionIsCutOff(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, random := through(t, c), rand.New(rand.NewPCG(9, 9))
	past := must(kv.Now(ctx)).Add(-time.Hour)
	for _, key := range []string{"deleted", "expired", "live"} {
		var versions []client.Version
		for i := range 20_000 {
			versions = append(versions, client.Version{Key: key, Value: fmt.Append(nil, i), Timestamp: past + hlc.Timestamp(i)})
		}
		must(kv.Import(ctx, versions, client.Backfill()))
	}
	must(kv.Delete(ctx, "deleted"))
	expires := must(kv.Put(ctx, "expired", nil, client.TTL(time.Millisecond))).Timestamp.Add(time.Millisecond)
	size := func() uint64 { return must(kv.Ranges(ctx)).Ranges[0].Bytes }
	checkReplicas := func() {
		for i := range 3 {
			if n := countOn(t, through(t, c, i), client.Span{}, must(kv.Now(ctx))); n != 1 {
				t.Fatalf("node %d has %d keys", i+1, n)
			}
		}
		wantValue(t, kv, "live", "19999")
	}
	for range 2 {
		before := size()
		collecting, cancel := context.WithCancel(ctx)
		stop := background(t, 1, func(int) { _, _ = kv.Collect(collecting, "", expires) }) // it is cut off
		nodetest.Eventually(t, "collection has begun", func() bool { return size() < before || before < 1000 })
		cancel()
		c.Crash(random, 0, 1, 2)
		stop()
		for i := range 3 {
			c.Restart(i)
		}
		checkReplicas()
	}
	must(kv.Collect(ctx, "", expires))
	if checkReplicas(); countVersions(t, kv, client.Span{}) != 1 || size() > 100 {
		t.Errorf("%d versions and %d bytes are left", countVersions(t, kv, client.Span{}), size())
	}
	verify(t, kv)
}

func TestCollectionStaysBelowACommitThatIsNotResolved(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	must(kv.Split(ctx, "b"))
	for range 2 {
		must(kv.Import(ctx, []client.Version{{Key: "a"}, {Key: "b"}, {Key: "c"}}))
	}
	commit := strand(t, c.Node(0), "a", "b", "c")
	must(kv.Split(ctx, "c"))
	for _, key := range []string{"a", "b", "c"} {
		if must(kv.Collect(ctx, key, must(kv.Now(ctx)))).Bytes == 0 {
			t.Errorf("nothing was collected at %s", key)
		}
	}
	commit.wantKept()
	commit.resolve()
	for _, key := range []string{"b", "c"} {
		wantValue(t, kv, key, "new", client.At(commit.at))
	}
}

func TestOneClockHoursAheadExpiresAndCollectsNothing(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, first := through(t, c, 1, 2), through(t, c, 0) // the first leads both ranges
	must(kv.Configure(ctx, &kvpb.Settings{RetentionMs: uint64(time.Hour.Milliseconds())}))
	old := must(kv.Put(ctx, "k", []byte("old"))).Timestamp
	must(kv.Put(ctx, "k", []byte("new"), client.TTL(time.Hour)))
	lock := must(kv.Lock(ctx, "job", client.TTL(time.Hour)))
	survived := func() {
		wantValue(t, kv, "k", "new")
		wantValue(t, kv, "k", "old", client.At(old))
		if ts := must(kv.Put(ctx, "fenced", nil, client.Fenced(lock.Fence))).Timestamp; ts.Sub(old) > 10*time.Minute {
			t.Fatalf("a write landed at %v", ts)
		}
	}
	check(first.SetClockSkew(ctx, 8*time.Hour))
	nodetest.Eventually(t, "it has removed itself", func() bool { return must(kv.Status(ctx)).Nodes[0].State == "clock-violation" })
	survived()
	c.Config(0).ClockSkew = 8 * time.Hour
	c.Restart(0)
	survived()
	check(first.SetClockSkew(ctx, 0))
	c.AwaitFormed()
	survived()
	check(lock.Unlock(ctx))
}

func TestAWrongDateOnEveryClockDoesNotWipeHistory(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 1)
	kv, gw := through(t, c), c.Node(0).Gateway()
	before := must(gw.RetentionTime(ctx, 0))
	c.Config(0).ClockSkew = 365 * 24 * time.Hour
	c.Restart(0)
	c.AwaitFormed()
	must(kv.Configure(ctx, &kvpb.Settings{RetentionMs: 1000}))
	nodetest.Eventually(t, "the retention's time moves", func() bool { return must(c.Node(0).Gateway().RetentionTime(ctx, 0)) > before })
	if moved := must(c.Node(0).Gateway().RetentionTime(ctx, 0)).Sub(before); moved > time.Hour {
		t.Errorf("it moved by %v", moved)
	}
}
