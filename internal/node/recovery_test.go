package node_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

const logBytes = 256 << 10

func smallLog(_ int, cfg *node.Config) { cfg.LogBytes = logBytes }

// outrunLog writes while the third node is away, until it has come back by a snapshot.
func outrunLog(t *testing.T, c *nodetest.Cluster, snapshots *atomic.Int64, leave, comeBack func()) {
	kv, before := through(t, c, 0, 1), snapshots.Load()
	nodetest.Eventually(t, "a snapshot was needed", func() bool {
		leave()
		var last hlc.Timestamp
		// Past the most that a leader keeps for a follower, over several truncations.
		for began := time.Now(); time.Since(began) < time.Second; time.Sleep(20 * time.Millisecond) {
			last = must(kv.Put(deadline(t), "filler", make([]byte, logBytes))).Timestamp
		}
		comeBack()
		countOn(t, through(t, c, 2), client.Key("filler"), last)
		return snapshots.Load() > before
	})
}

// tally runs increments, unique inserts and failing conditions, and checks them.
type tally struct {
	mu       sync.Mutex
	counts   []int64
	inserted []string
}

func (w *tally) run(t *testing.T, kv *client.Client) (stop func()) {
	ctx := deadline(t)
	var next atomic.Int64
	must(kv.Put(ctx, "fixed", []byte("first")))
	return background(t, 4, func(int) {
		key := fmt.Sprint("unique/", next.Add(1))
		count, err := kv.Increment(ctx, "count", 1)
		_, insertErr := kv.Put(ctx, key, []byte(key), client.IfAbsent())
		_, refused := kv.Put(ctx, "fixed", []byte("second"), client.IfAbsent())
		if err != nil || insertErr != nil || !errors.Is(refused, client.ErrConditionFailed) {
			t.Errorf("increment: %v; insert: %v; failing condition: %v", err, insertErr, refused)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.counts, w.inserted = append(w.counts, count.Value), append(w.inserted, key)
	})
}

func (w *tally) awaitMore(t *testing.T) {
	size := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.counts)
	}
	before := size()
	nodetest.Eventually(t, "writes succeed", func() bool { return size() >= before+50 })
}

// check compares the given nodes' replicas with what was acknowledged.
func (w *tally) check(t *testing.T, c *nodetest.Cluster, nodes ...int) {
	slices.Sort(w.counts)
	for i, count := range w.counts {
		if count != int64(i+1) {
			t.Fatalf("increment %d returned %d: one was lost or counted twice", i+1, count)
		}
	}
	end := wantValue(t, through(t, c), "count", fmt.Sprint(len(w.counts))).Read.Timestamp
	var first []client.Version
	for _, i := range nodes {
		kv := through(t, c, i)
		countOn(t, kv, client.Key("count"), end)
		var history []client.Version
		for v, err := range kv.History(deadline(t), client.Span{}, client.At(end), client.LocalOnly()) {
			check(err)
			history = append(history, client.Version{Key: v.Key, Value: v.Value, Timestamp: v.Timestamp})
		}
		if want := len(w.counts) + len(w.inserted) + 1; len(history) != want {
			t.Fatalf("node %d has %d versions, want %d", i+1, len(history), want)
		}
		if first == nil {
			first = history
		} else if !reflect.DeepEqual(history, first) {
			t.Fatalf("nodes %d and %d differ", nodes[0]+1, i+1)
		}
	}
}

func TestPowerCutsLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(24, uint64(size)))
			// A short log makes the engine flush, so that cuts fall on both sides of that.
			c := nodetest.Start(t, size, func(_ int, cfg *node.Config) { cfg.LogBytes = 32 << 10 })
			var w tally
			stop := w.run(t, through(t, c))
			for round := range 4 {
				w.awaitMore(t)
				victims := random.Perm(size)
				if round%2 == 1 {
					victims = victims[:1]
				}
				c.Crash(random, victims...)
				for _, i := range victims {
					c.Restart(i)
				}
			}
			w.awaitMore(t)
			stop()
			w.check(t, c, random.Perm(size)...)
		})
	}
}

func TestALeaderWithAStalledDiskLosesItsLeaseAndNoWrite(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	var w tally
	others := through(t, c, 0, 2)
	stop := w.run(t, others)
	for range 2 {
		lead(t, c, 1)
		w.awaitMore(t)
		thaw := sync.OnceFunc(c.StallDisk(1))
		defer thaw()
		nodetest.Eventually(t, "another node leads", func() bool {
			leader := must(others.Ranges(deadline(t))).Ranges[0].Leader
			return leader == "n1" || leader == "n3"
		})
		w.awaitMore(t)
		thaw()
	}
	stop()
	w.check(t, c, 0, 1, 2)
}

func TestAFollowerServesAllOrNothingWhileASnapshotReplacesItsData(t *testing.T) {
	t.Parallel()
	var snapshots atomic.Int64
	c := nodetest.Start(t, 3, smallLog, watchLog("installed a snapshot", &snapshots))
	const keys = 10_000
	loaded := load(t, through(t, c), "fixed/", keys, 100)
	follower := through(t, c, 2)
	countOn(t, follower, client.Prefix("fixed/"), loaded)

	var served atomic.Int64
	ctx := deadline(t)
	stop := background(t, 1, func(int) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		count, _, err := follower.Count(ctx, client.Prefix("fixed/"), client.At(loaded), client.LocalOnly())
		if err == nil && count == keys {
			served.Add(1)
		} else if !errors.Is(err, client.ErrUnavailable) {
			t.Errorf("counted %d of %d keys, %v", count, keys, err)
		}
		time.Sleep(time.Millisecond) // leaves the other tests some processor
	})
	// It stays up, so that its cache holds a value which the snapshot outdates.
	kv := through(t, c, 0, 1)
	var changed client.WriteResult
	outrunLog(t, c, &snapshots, func() {
		must(follower.Put(ctx, "cached", []byte("old")))
		countOn(t, follower, client.Key("cached"), must(follower.Now(ctx)))
		wantValue(t, follower, "cached", "old", client.MaxStaleness(time.Hour), client.LocalOnly())
		check(follower.SetNetwork(ctx, true, 0))
	}, func() {
		changed = must(kv.Put(ctx, "cached", []byte("new")))
		check(follower.SetNetwork(ctx, false, 0))
	})
	wantValue(t, follower, "cached", "new", client.At(changed.Timestamp), client.LocalOnly())

	// The power goes as soon as the next snapshot has begun to arrive.
	nodetest.Eventually(t, "a snapshot is arriving", func() bool {
		c.Stop(2)
		load(t, kv, "more/", 4000, 2000)
		c.Restart(2)
		for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(time.Millisecond) {
			if snapshotArriving(c, 2) {
				return true
			}
		}
		return false
	})
	c.Crash(rand.New(rand.NewPCG(11, 11)), 2)
	c.Restart(2)
	if count := countOn(t, follower, client.Span{}, must(kv.Now(ctx))); count != keys+4000+2 {
		t.Errorf("after the power cut the follower has %d keys", count)
	}
	stop()
	if served.Load() == 0 {
		t.Error("the follower never served")
	}
}

func TestALeaseGoesOnlyToAReplicaThatCanUseIt(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	lead(t, c, 0)
	kv := through(t, c, 0, 1)
	// It still acknowledges beats for a while, but no entries.
	thaw := sync.OnceFunc(c.StallDisk(2))
	defer thaw()
	for range 100 {
		must(kv.Put(ctx, "k", nil))
	}
	brief, cancel := context.WithTimeout(ctx, 6*time.Second)
	defer cancel()
	_, err := kv.Transfer(brief, "k", "n3")
	wantError(t, err, client.ErrUnavailable, "")
	if leader := must(kv.Ranges(ctx)).Ranges[0].Leader; leader != "n1" {
		t.Fatalf("after the refused transfer %q leads", leader)
	}
	c.Stop(0)
	if leader := must(kv.Ranges(ctx)).Ranges[0].Leader; leader != "n2" {
		t.Fatalf("after n1 stopped %q leads, want n2 at once", leader)
	}
	thaw()
	must(kv.Put(ctx, "k", nil))
}

func TestANodeWithAFullDiskStopsWithTheCauseAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	var w tally
	stop := w.run(t, through(t, c))
	w.awaitMore(t)
	c.FillDisk(0)
	if err := c.Wait(0); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("it ended with %v", err)
	}
	w.awaitMore(t)
	c.Restart(0)
	stop()
	w.check(t, c, 0, 1, 2)
}
