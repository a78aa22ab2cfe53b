package node_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const missedKeys = 4000

// leaveBehind stops the third node of a cluster with a smallLog, and writes
// missedKeys that it can get only by a snapshot.
func leaveBehind(t *testing.T, c *nodetest.Cluster) (last hlc.Timestamp) {
	const valueBytes = 1000
	lead(t, c, 0)
	c.Stop(2)
	last = load(t, through(t, c, 0), "missed/", missedKeys, valueBytes)
	nodetest.Eventually(t, "the logs are truncated", func() bool {
		return max(c.Node(0).LogSize(), c.Node(1).LogSize()) < missedKeys*valueBytes*3/4
	})
	return last
}

func TestALeaseAvoidsAReplicaThatWaitsForASnapshot(t *testing.T) {
	t.Parallel()
	// The second node sends at full speed: without the first, no write commits until the third has caught up.
	ctx, c := deadline(t), nodetest.Start(t, 3, smallLog, func(i int, cfg *node.Config) {
		if i == 0 {
			cfg.SnapshotRate = 1 << 10
		}
	})
	leaveBehind(t, c)
	c.Restart(2)
	nodetest.Eventually(t, "a snapshot is arriving", func() bool { return snapshotArriving(c, 2) })
	kv := through(t, c, 0, 1)
	var w tally
	stop := w.run(t, kv)
	w.awaitMore(t)

	users := func() *peerpb.RangeInfo {
		replicas := c.Node(1).Replicas()
		return replicas[len(replicas)-1].Info()
	}
	term := users().Term
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := kv.Transfer(brief, "k", "n3")
	wantError(t, err, client.ErrUnavailable, "")
	w.awaitMore(t)
	if after := users(); after.Leader != 1 || after.Term != term {
		t.Fatalf("the transfer in term %d cost an election: %v", term, after)
	}
	c.Stop(0)
	if leader := must(kv.Ranges(ctx)).Ranges[0].Leader; leader != "n2" {
		t.Fatalf("after n1 stopped %q leads, want n2 at once", leader)
	}
	w.awaitMore(t)
	stop()
	wantValue(t, kv, "count", fmt.Sprint(len(w.counts)))
}

func snapshotArriving(c *nodetest.Cluster, i int) bool {
	names, _ := c.Config(i).FS.List("/node/incoming") // it is made for the first one
	return len(names) > 0
}

// crashPoint is the nth operation of a kind on some files, once a snapshot has begun to arrive.
type crashPoint struct {
	n    int64
	kind errorfs.OpKind
	path string
}

// restartAndCrash starts the third node, and cuts its power just before the point.
func restartAndCrash(t *testing.T, c *nodetest.Cluster, at crashPoint) {
	var arriving atomic.Bool
	var seen atomic.Int64
	address := c.Addresses()[2]
	c.BeforeStart = func(_ int, cfg *node.Config) {
		cfg.FS = errorfs.Wrap(cfg.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if strings.HasPrefix(op.Path, "/node/incoming/") {
				arriving.Store(true)
			}
			if arriving.Load() && op.Kind == at.kind && strings.HasPrefix(op.Path, at.path) && seen.Add(1) == at.n {
				// Crash has copied the disk by then, and waits for the node to end.
				for nodetest.Listening(address) {
					time.Sleep(5 * time.Millisecond)
				}
			}
			return nil
		}))
	}
	c.Restart(2)
	c.BeforeStart = nil
	nodetest.Eventually(t, "the node is at the point", func() bool { return seen.Load() >= at.n })
	c.Crash(rand.New(rand.NewPCG(uint64(at.kind), uint64(at.n))), 2)
}

func TestACrashInsideASnapshotsInstallationLeavesNoShortScan(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]crashPoint{
		"writing its files":   {4, errorfs.OpFileSync, "/node/incoming/"},
		"linking them":        {3, errorfs.OpLink, "/node/incoming/"},
		"syncing the swap":    {1, errorfs.OpFileSync, "/node/data/MANIFEST"},
		"with the log behind": {1, errorfs.OpRemove, "/node/incoming/"},
		"tidying up":          {1, errorfs.OpRemoveAll, "/node/incoming/"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const oldKeys = 2000
			ctx, c := deadline(t), nodetest.Start(t, 3, smallLog)
			kv := through(t, c, 0)
			old := load(t, kv, "old/", oldKeys, 10)
			countOn(t, through(t, c, 2), client.Span{}, old)
			last := leaveBehind(t, c)
			restartAndCrash(t, c, at)
			c.Restart(2)

			third := through(t, c, 2)
			whole := func(ts hlc.Timestamp, want int) bool {
				got := 0
				for _, err := range third.Scan(ctx, client.Span{}, client.At(ts), client.LocalOnly(), client.PageTimeout(100*time.Millisecond)) {
					if errors.Is(err, client.ErrUnavailable) {
						return false
					}
					check(err)
					got++
				}
				if got != want {
					t.Fatalf("a scan at %v ended after %d of %d keys", ts, got, want)
				}
				return true
			}
			nodetest.Eventually(t, "it serves every key", func() bool { return whole(old, oldKeys) && whole(last, oldKeys+missedKeys) })
			verify(t, kv)
		})
	}
}
