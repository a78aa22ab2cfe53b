package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/lists"
	"github.com/tidemark-kv/tidemark/test/load"
)

var chaosDuration = flag.Duration("chaos.duration", 0, "run TestChaos for at least this long, on both sizes of cluster at once")

const (
	// A long run has the time to make its calls more slowly, and leaves the cores to others.
	shortThinkTime, longThinkTime = 300 * time.Millisecond, 600 * time.Millisecond
	// chaosRetention outlasts any stall of a watch or an audit that would not fail the test anyway.
	chaosRetention = 2 * patience
	auditPause     = 2 * time.Second
	// chaosSplits bounds the ranges that a run adds, however long it is.
	chaosSplits = 40
	// chaosOvertime is how much longer a slow machine gets to reach enough successes.
	chaosOvertime = 3 * patience
	// Each kind of call must succeed this often for each minute, on top of leastSuccesses.
	successesPerMinute = 3
)

// The sizes run side by side, but not beside other tests.
func TestChaos(t *testing.T) {
	// The go command kills a test that is past its timeout, whatever the test does about it.
	if deadline, ok := t.Deadline(); ok && *chaosDuration > 0 && time.Until(deadline) < *chaosDuration+chaosOvertime {
		t.Fatalf("go test would end this run in %v: add -timeout 0", time.Until(deadline).Round(time.Second))
	}
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			runChaos(startChaosCluster(t, size))
		})
	}
}

func startChaosCluster(t *testing.T, size int) *cluster {
	c := newCluster(t, size)
	for i, n := range c.nodes {
		n.skew = time.Duration(i) * 300 * time.Millisecond / time.Duration(size-1)
	}
	if c.thinkTime = shortThinkTime; *chaosDuration > 0 {
		c.thinkTime = longThinkTime
	}
	c.found()
	eventually(t, "a short retention", func(ctx context.Context) error {
		_, err := c.client.Configure(ctx, &kvpb.Settings{RetentionMs: uint64(chaosRetention.Milliseconds())})
		return err
	})
	// So that transactions and spans cross ranges from the start.
	c.split(lists.Key(lists.Lanes / 2))
	for _, key := range load.TimelineSplits() {
		c.split(key)
	}
	return c
}

func runChaos(c *cluster) {
	keys, txns := c.startTraffic(everyVerb), c.startLists()
	sessions := c.startSessions(keysPerScan+2, 2*c.thinkTime)
	followers := c.startFollowerReads(sessions)
	timeline := load.NewTimeline(c.site(), chaosRetention, c.nodes[0].awaitWrite().Timestamp)
	locks, shared := load.NewLocks(c.site(), keys.fencedIncrement), c.newWorkers()
	shared.watch(timeline.Watch)
	shared.repeatAll(append(timeline.Steps(4), locks.Steps()...))
	keys.repeat(func(*rand.Rand) error {
		time.Sleep(auditPause)
		return load.Unless(keys.audit(c.t.Context()), client.ErrUnavailable)
	})
	rng := dice(-1)
	c.busyKey = func() string {
		_, live := everyVerb(rng, keys.lastID.Load())
		return pick(rng, []string{live, live, lists.Key(rng.IntN(lists.Lanes)), pick(rng, sessions.sessions).key, load.TimelineKey(rng)})
	}

	least := leastSuccesses + int(successesPerMinute*chaosDuration.Minutes())
	kinds := slices.Concat(
		keyKinds(check.Get, check.Put, check.PutIfAbsent, check.PutIfVersion, check.Delete, check.Increment),
		[]string{transaction, sessionWrite, sessionFollowerRead}, followerReadKinds, load.LockKinds, load.TimelineKinds())
	// Readers hold history back for up to a minute more.
	if *chaosDuration >= 3*chaosRetention {
		kinds = append(kinds, load.AgedRead)
	}
	end := now() + *chaosDuration
	c.runFaults(func() bool {
		return now() > end && len(c.successes.below(least, kinds)) == 0 || now() > end+chaosOvertime
	},
		killFault, killAllFault, pauseFault, isolateFault, delayFault, clockFault, clockBackFault,
		transferFault, replaceFault, splitFault(*chaosDuration/chaosSplits))

	ended := now()
	shared.stop() // before the keys, which the locks write to
	h := check.History{Grants: locks.Grants()}
	keys.finish(&h)
	followers.finish(&h)
	sessions.finish(&h)
	var err error
	h.Timeline, err = timeline.Finish(within(c.t, 2*patience))
	must(c.t, err)
	transactions := txns.finish()
	c.wantSuccesses(least, kinds)
	must(c.t, errors.Join(h.Verify(), transactions.Verify(true)))
	c.verifyReplicas()
	c.t.Logf("the checks took %v", (now() - ended).Round(time.Millisecond))
}
