package node_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

// brake holds up the use of some of the second node's files.
type brake struct {
	mu   sync.RWMutex
	path atomic.Pointer[string]
}

func startWithBrake(t *testing.T) (*nodetest.Cluster, *brake) {
	c, b := nodetest.New(t), new(brake)
	c.BeforeStart = func(i int, cfg *node.Config) {
		if i == 1 {
			cfg.FS = errorfs.Wrap(cfg.FS, errorfs.InjectorFunc(b.pass))
		}
	}
	for range 3 {
		c.Add()
	}
	c.AwaitFormed()
	return c, b
}

func (b *brake) pass(op errorfs.Op) error {
	if path := b.path.Load(); path != nil && strings.HasPrefix(op.Path, *path) {
		b.mu.RLock()
		defer b.mu.RUnlock()
	}
	return nil
}

// stall holds up the files under a path until thaw is called, or the test ends.
func (b *brake) stall(t *testing.T, path string) (thaw func()) {
	b.path.Store(&path)
	b.mu.Lock()
	thaw = sync.OnceFunc(b.mu.Unlock)
	t.Cleanup(thaw)
	return thaw
}

// The clock's mark can still be stored, so the lease would never lapse by itself.
func TestALeaderGivesUpItsLeaseWhenOnlyItsLogOrItsEngineStalls(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"log", "data"} {
		t.Run(part, func(t *testing.T) {
			t.Parallel()
			c, b := startWithBrake(t)
			ctx, others := deadline(t), through(t, c, 0, 2)
			countOn(t, through(t, c, 1), client.Key("k"), load(t, others, "k", 2000, 100))
			c.Restart(1) // so that applying a deletion must read a table
			c.AwaitFormed()
			lead(t, c, 1)
			thaw, began := b.stall(t, "/node/"+part), time.Now()
			for range 2 {
				must(others.Increment(ctx, "k001000/count", 1))
				must(others.Delete(ctx, "k001000"))
			}
			t.Logf("the writes took %v", time.Since(began))
			if leader := must(others.Ranges(ctx)).Ranges[0].Leader; leader == "n2" {
				t.Error("the stalled node still leads")
			}
			thaw()
			lead(t, c, 1)
			wantValue(t, others, "k001000/count", "2")
		})
	}
}

func TestABankKeepsItsTotalWhileLeasesMoveOntoADiskThatStallsOnAndOff(t *testing.T) {
	t.Parallel()
	c, brake := startWithBrake(t)
	ctx, kv := deadline(t), through(t, c, 0, 2)
	const ranges = 4
	b := openBank(t, kv, ranges)
	var w tally
	stopBank, stopTally := b.run(), w.run(t, kv)
	var moved atomic.Int64
	stopMoving := background(t, ranges, func(i int) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := kv.Transfer(ctx, account(i*accounts/ranges), "n2"); err == nil {
			moved.Add(1)
		}
		<-ctx.Done()
	})
	for _, path := range []string{"/node", "/node/log", "/node/MARK"} {
		before := moved.Load()
		nodetest.Eventually(t, "leases have moved to the node", func() bool { return moved.Load() >= before+ranges })
		thaw := brake.stall(t, path)
		nodetest.Eventually(t, "the others lead every range", func() bool {
			for _, r := range must(kv.Ranges(ctx)).Ranges {
				if r.Leader != "n1" && r.Leader != "n3" {
					return false
				}
			}
			return true
		})
		b.awaitMore()
		thaw()
	}
	stopMoving()
	stopBank()
	stopTally()
	for i := range 3 {
		check(c.Node(i).Gateway().ForgetAttempts(ctx))
	}
	check(b.audit(kv.Scan(ctx, client.Prefix("bank/"))))
	wantValue(t, kv, "count", fmt.Sprint(len(w.counts)))
	verify(t, kv)
}
