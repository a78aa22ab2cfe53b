package node_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/gateway"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// firstWait calls waiting when its user first waits on it. A read has its
// timestamp by then.
type firstWait struct {
	context.Context
	waiting func()
}

func (c firstWait) Done() <-chan struct{} {
	c.waiting()
	return c.Context.Done()
}

func TestUncertaintyRetryFindsAWriteAboveTheReadsTimestamp(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3, func(i int, cfg *node.Config) {
		if cfg.MaxOffset = 30 * time.Second; i == 2 {
			cfg.ClockSkew = -20 * time.Second
		}
	})
	lead(t, c, 0)
	fast, slow := through(t, c, 0), through(t, c, 2)
	must(fast.Put(ctx, "k", []byte("old")))
	wantValue(t, slow, "k", "old")

	// Messages would pull the slow clock forward, so it hears none until the read has begun.
	check(slow.SetNetwork(ctx, true, 0))
	nodetest.Eventually(t, "the clocks are apart", func() bool { return c.Node(0).Clock().Physical().Sub(c.Node(2).Clock().Last()) > 50*time.Millisecond })
	write := must(fast.Put(ctx, "k", []byte("new")))
	heal := sync.OnceFunc(func() { check(slow.SetNetwork(ctx, false, 0)) })
	resp := c.Node(2).Gateway().Do(firstWait{ctx, heal}, &kvpb.Request{Get: &kvpb.GetRequest{Key: []byte("k")}}, gateway.Patience(time.Minute))
	check(resp.Error.Err())

	info := resp.Get.Info
	if began := hlc.Timestamp(info.Began); began >= write.Timestamp || hlc.Timestamp(info.Limit) != began.Add(30*time.Second) {
		t.Fatalf("the read's interval was (%v, %v], and the write is at %v", began, hlc.Timestamp(info.Limit), write.Timestamp)
	}
	if string(resp.Get.Value) != "new" || len(info.Retries) != 1 || hlc.Timestamp(info.Retries[0].Version) != write.Timestamp || info.Retries[0].MovedTo != info.Timestamp {
		t.Fatalf("got %q after the retries %v; want the new value after one, for the write at %v", resp.Get.Value, info.Retries, write.Timestamp)
	}
	// The same read without its interval misses a write that was acknowledged before it began.
	wantValue(t, fast, "k", "old", client.At(hlc.Timestamp(info.Began)))
}

// freezable is the clocks of a virtual machine.
type freezable struct {
	hlc.Source
	frozen atomic.Pointer[instant]
}

type instant struct {
	wall       time.Time
	mono, boot time.Duration
}

func (f *freezable) read() instant {
	if at := f.frozen.Load(); at != nil {
		return *at
	}
	return instant{f.Source.Wall(), f.Source.Mono(), f.Source.Boot()}
}

func (f *freezable) Wall() time.Time     { return f.read().wall }
func (f *freezable) Mono() time.Duration { return f.read().mono }
func (f *freezable) Boot() time.Duration { return f.read().boot }

func TestOnlyAStrictReadIsRightOnAMachineFrozenWithItsClocks(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	vm := &freezable{Source: hlc.System()}
	c := nodetest.Start(t, 3, func(i int, cfg *node.Config) {
		if i == 0 {
			cfg.Source = vm
		}
	})
	lead(t, c, 0)
	old, rest := through(t, c, 0), through(t, c, 1, 2)
	must(old.Put(ctx, "k", []byte("1")))
	wantValue(t, old, "k", "1", client.Strict())

	vm.frozen.Store(new(vm.read()))
	check(old.SetNetwork(ctx, true, 0))
	must(rest.Put(ctx, "k", []byte("2")))

	briefly := func(options ...client.ReadOption) (client.Item, error) {
		ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		return old.Get(ctx, "k", options...)
	}
	// No lease can know of time that its clocks did not count.
	wantValue(t, old, "k", "1")
	if item, err := briefly(client.Strict()); !errors.Is(err, client.ErrUnavailable) {
		t.Fatalf("a strict read on the frozen machine got %q, %v", item.Value, err)
	}
	// A machine that was only paused finds its lease over.
	vm.frozen.Store(nil)
	if item, err := briefly(); !errors.Is(err, client.ErrUnavailable) {
		t.Fatalf("a read after the pause got %q, %v", item.Value, err)
	}
	check(old.SetNetwork(ctx, false, 0))
	wantValue(t, old, "k", "2", client.Strict())
}

func TestACutOffFollowerServesUntilItsBound(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	lead(t, c, 0)
	leader, follower := through(t, c, 0), through(t, c, 2)
	first := must(leader.Put(ctx, "k", []byte("1")))
	countOn(t, follower, client.Key("k"), first.Timestamp)

	check(follower.SetNetwork(ctx, true, 0))
	second := must(leader.Put(ctx, "k", []byte("2")))
	acknowledged := time.Now()

	wantValue(t, follower, "k", "1", client.At(first.Timestamp), client.LocalOnly())
	nodetest.Eventually(t, "the bound has passed", func() bool {
		missedFor := time.Since(acknowledged)
		item, err := follower.Get(ctx, "k", client.MaxStaleness(500*time.Millisecond), client.LocalOnly(), alone())
		if err != nil {
			wantError(t, err, client.ErrUnavailable, "ms stale")
			return true
		}
		if read := item.Read; string(item.Value) != "1" || !read.Follower || read.Node != "n3" || read.Staleness < missedFor || read.Staleness > 500*time.Millisecond {
			t.Fatalf("got %q with %+v, having missed a write for %v", item.Value, read, missedFor)
		}
		return false
	})
	wantValue(t, follower, "k", "1", client.MaxStaleness(time.Hour), client.LocalOnly(), alone())

	// Its closed timestamp alone never answers a current read, a session that is
	// ahead of it, or a later time.
	session := client.NewSession()
	check(session.Merge(second.Token))
	for name, options := range map[string][]client.ReadOption{
		"current": {alone()},
		"session": {client.MaxStaleness(time.Hour), client.WithSession(session)},
		"at":      {client.At(second.Timestamp)},
	} {
		if item, err := follower.Get(ctx, "k", append(options, client.LocalOnly())...); !errors.Is(err, client.ErrUnavailable) {
			t.Errorf("%s: got %q, %v", name, item.Value, err)
		}
	}
	check(follower.SetNetwork(ctx, false, 0))
	wantValue(t, follower, "k", "2", client.MaxStaleness(time.Hour), client.WithSession(session))
}

func TestABoundedReadThatWaitsForAnotherNodeReportsNoMoreThanItsBound(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 4)
	kv, keys := through(t, c, 0), []string{"a", "b", "c", "d"}
	for _, key := range keys[1:] {
		must(kv.Split(ctx, key))
	}
	nodetest.Eventually(t, "each node lacks one range", func() bool {
		return !slices.ContainsFunc(must(kv.Status(ctx)).Nodes, func(n *kvpb.NodeStatus) bool { return n.Replicas != 3 })
	})
	must(kv.GetMany(ctx, keys)) // so that it knows the leaders
	const bound = 200 * time.Millisecond
	nodetest.Eventually(t, "a slow read has used a closed timestamp", func() bool {
		// Its own replicas are within the bound now, but not when the fourth has answered.
		check(kv.SetNetwork(ctx, false, bound))
		var info client.ReadInfo
		began := time.Now()
		must(kv.GetMany(ctx, keys, client.MaxStaleness(bound), client.Info(&info), alone()))
		took := time.Since(began)
		if info.Staleness > bound {
			t.Fatalf("got %+v", info)
		}
		check(kv.SetNetwork(ctx, false, 0))
		must(kv.Put(ctx, "a", nil))
		return info.Began == 0 && took >= bound
	})
}

func TestAReadAheadOfTheClockWaitsOrIsRefusedButNeverMovesIt(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 1)
	kv, clock := through(t, c), c.Node(0).Clock()
	must(kv.Put(ctx, "k", []byte("v")))

	soon := clock.Physical().Add(300 * time.Millisecond)
	wantValue(t, kv, "k", "v", client.At(soon))
	if physical := clock.Physical(); physical < soon {
		t.Fatalf("a read at %v was answered at %v", soon, physical)
	}
	_, err := kv.Get(ctx, "k", client.At(soon.Add(time.Hour)))
	wantError(t, err, client.ErrTimestampRefused, "ahead of now")
	if lead := clock.Last().Sub(clock.Physical()); lead > time.Millisecond {
		t.Fatalf("the clock is %v ahead of physical time", lead)
	}
}

func TestAScanKeepsOneTimestampOverItsPages(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	kv := through(t, c, 1)
	const keys = 3000
	load(t, kv, "k", keys, 1000)
	for _, options := range [][]client.ReadOption{nil, {client.Reverse()}, {client.MaxStaleness(time.Hour)}} {
		seen := map[string]bool{}
		for item, err := range kv.Scan(ctx, client.Prefix("k"), options...) {
			check(err)
			if len(seen) == 0 {
				must(kv.DeleteSpan(ctx, client.Prefix("k")))
			}
			if seen[item.Key] {
				t.Fatalf("%q came twice", item.Key)
			}
			seen[item.Key] = true
		}
		if len(seen) != keys {
			t.Fatalf("the scan gave %d of %d keys", len(seen), keys)
		}
		load(t, kv, "k", keys, 1000)
	}
}
