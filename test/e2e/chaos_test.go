package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/lists"
)

var chaosDuration = flag.Duration("chaos.duration", 0, "run TestChaos for at least this long on each size of cluster")

// maxChaosSplits keeps a long run from ending in nothing but tiny ranges.
const maxChaosSplits = 200

func TestChaos(t *testing.T) {
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			c := newCluster(t, size)
			for i, n := range c.nodes {
				n.skew = time.Duration(i) * 300 * time.Millisecond / time.Duration(size-1)
			}
			c.found()
			keys, txns := c.startTraffic(everyVerb), c.startLists()
			rng, splits := dice(-1), 0
			splitFault := fault{"split", func(c *cluster, _ *node) func() {
				_, live := everyVerb(rng, keys.lastID.Load())
				for _, key := range []string{live, lists.Key(rng.IntN(lists.Lanes)), lists.Key(rng.IntN(lists.Lanes))} {
					if splits++; splits <= maxChaosSplits {
						eventually(t, "a split", func(ctx context.Context) error {
							_, err := c.client.Split(ctx, key)
							return err
						})
					}
				}
				return func() {} // the new ranges are then balanced
			}}
			end := time.Now().Add(*chaosDuration)
			c.runFaults(func() bool { return time.Now().After(end) }, killFault, pauseFault, isolateFault, clockFault, transferFault, splitFault)
			txns.verify(c)
			c.verify(keys, check.Get, check.Put, check.PutIfAbsent, check.PutIfVersion, check.Delete, check.Increment)
		})
	}
}

// listTraffic is transactions, with watches of their keys.
type listTraffic struct {
	*workers
	*lists.Traffic
	committed atomic.Int64
}

func (c *cluster) startLists() *listTraffic {
	tr := &listTraffic{workers: newWorkers(c.t), Traffic: lists.NewTraffic()}
	var watching sync.WaitGroup
	c.t.Cleanup(watching.Wait)
	for _, watch := range []func(context.Context) error{tr.Watch(c.client), tr.Watch(c.nodes[1].client)} {
		watching.Go(func() {
			if err := watch(c.t.Context()); err != nil {
				c.t.Errorf("a watch failed: %v", err)
			}
		})
	}
	for _, n := range c.nodes {
		tr.repeat(func(rng *rand.Rand) error {
			think(rng)
			kv, timeout := n.client, hastyTimeout
			if rng.IntN(2) == 0 {
				kv, timeout = c.client, patience
			}
			ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
			defer cancel()
			committed, err := tr.Transact(ctx, kv, rng)
			if committed {
				tr.committed.Add(1)
			}
			return err
		})
	}
	return tr
}

func (tr *listTraffic) verify(c *cluster) {
	tr.stop()
	history, err := tr.Finish(within(c.t, patience+*chaosDuration), c.client)
	must(c.t, err)
	c.t.Logf("%d transactions committed, in %d attempts", tr.committed.Load(), len(history.Txns))
	if tr.committed.Load() < leastSuccesses {
		c.t.Error("that is too few")
	}
	must(c.t, history.Verify(true))
}
