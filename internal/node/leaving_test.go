package node_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func decommission(t *testing.T, kv *client.Client, name string) {
	ctx := deadline(t)
	id := fmt.Sprint(must(kv.Decommission(ctx, name)).Id)
	nodetest.Eventually(t, name+" has left", func() bool { return must(kv.Decommission(ctx, id)).Done })
}

func awaitReplicas(t *testing.T, kv *client.Client, want string) {
	ctx := deadline(t)
	nodetest.Eventually(t, "the replicas are "+want, func() bool {
		r := must(kv.Ranges(ctx)).Ranges[0]
		return strings.Join(slices.Sorted(slices.Values(r.Replicas)), " ") == want && len(r.Learners) == 0
	})
}

func TestEveryNodeCanBeReplacedUnderLoadAndTheClusterShrunkToOne(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	for range 2 { // in turn, so that the IDs match the names
		c.Add()
		c.AwaitFormed()
	}
	kv := through(t, c)
	var w tally
	stop := w.run(t, kv)
	for i, want := range []string{"n2 n3 n4", "n3 n4 n5", "n4 n5", "n5"} {
		lead(t, c, i)
		// Through the leaving node itself, which also leads.
		decommission(t, through(t, c, i), c.Config(i).Name)
		w.awaitMore(t)
		check(c.Wait(i))
		awaitReplicas(t, kv, want)
	}
	// The last one must not wait for the votes of those that are gone.
	c.Crash(rand.New(rand.NewPCG(5, 5)), 4)
	c.Restart(4)
	w.awaitMore(t)
	stop()
	w.check(t, c, 4)

	_, err := kv.Decommission(deadline(t), "n5")
	wantError(t, err, client.ErrConditionFailed, "quorum")
	c.Restart(0)
	if err := c.Wait(0); err == nil || !strings.Contains(err.Error(), "decommissioned") {
		t.Errorf("a decommissioned node restarted with %v", err)
	}
}

func TestDecommissioningKeepsAQuorumAndRemovesTheDead(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	kv := through(t, c, 0)
	c.Stop(2)
	nodetest.Eventually(t, "n3 is missed", func() bool {
		return slices.ContainsFunc(must(kv.Status(ctx)).Nodes, func(n *kvpb.NodeStatus) bool { return n.State == "unreachable" })
	})
	_, err := kv.Decommission(ctx, "n2")
	wantError(t, err, client.ErrConditionFailed, "2 members would stay, and 1")
	_, err = kv.Decommission(ctx, "9")
	wantError(t, err, client.ErrInvalid, "no node")

	decommission(t, kv, "n3")
	awaitReplicas(t, kv, "n1 n2")
	// It learns of that when it comes back, and does not join again.
	c.Restart(2)
	check(c.Wait(2))
	if nodes := must(kv.Status(ctx)).Nodes; len(nodes) != 2 {
		t.Errorf("the members are %v", nodes)
	}
}

func TestADeadNodeIsReplacedAndCanTakeItsRangeBack(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	var deleted atomic.Int64
	c := nodetest.Start(t, 3, watchLog("deleted a replica that was removed", &deleted), func(_ int, cfg *node.Config) { cfg.ReplaceAfter = 2 * time.Second })
	c.Add()
	c.AwaitFormed()
	kv, third := through(t, c, 0, 1), through(t, c, 2)
	const keys = 10_000
	loaded := load(t, kv, "k", keys, 100)
	countOn(t, third, client.Prefix("k"), loaded)

	check(third.SetNetwork(ctx, true, 0))
	awaitReplicas(t, kv, "n1 n2 n4")
	if count := countOn(t, through(t, c, 3), client.Prefix("k"), loaded); count != keys {
		t.Fatalf("the new replica has %d keys", count)
	}

	// While its old replica is deleted and a new one arrives, it has all keys or none.
	stop := background(t, 1, func(int) {
		count, _, err := third.Count(ctx, client.Prefix("k"), client.At(loaded), client.LocalOnly())
		if (err != nil || count != keys) && !errors.Is(err, client.ErrUnavailable) {
			t.Errorf("counted %d of %d keys, %v", count, keys, err)
		}
		time.Sleep(time.Millisecond) // leaves the other tests some processor
	})
	check(third.SetNetwork(ctx, false, 0))
	nodetest.Eventually(t, "it has deleted both its replicas", func() bool { return deleted.Load() >= 2 })
	must(third.Put(ctx, "k", nil))

	decommission(t, kv, "n4")
	awaitReplicas(t, kv, "n1 n2 n3")
	stop()
	c.Restart(2)
	lead(t, c, 2)
	if count, _, err := third.Count(ctx, client.Prefix("k")); count != keys+1 || err != nil {
		t.Fatalf("it has %d keys, %v", count, err)
	}
}

func TestANodeReturnsToAClusterWhoseMembersAreAllNewToIt(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	must(through(t, c).Put(deadline(t), "k", []byte("v")))
	c.Stop(1)
	for range 3 {
		kv := through(t, c, c.Add())
		must(kv.Now(deadline(t)))
	}
	kv := through(t, c, 3)
	for _, i := range []int{0, 2} {
		decommission(t, kv, c.Config(i).Name)
		check(c.Wait(i))
	}
	c.Restart(1)
	wantValue(t, through(t, c, 1), "k", "v")
}
