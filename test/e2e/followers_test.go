package e2e

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// It is not parallel, since it takes all the processor time that it can get.
func TestSessionsAndFollowerReadsHoldUnderFaults(t *testing.T) {
	const writes, sessionCount, kindsOfRead = 100_000, 512, 4
	c := startSkewedCluster(t)
	sessions := c.startSessions(sessionCount)
	followers := c.startFollowerReads(sessions)
	c.runFaults(func() bool { return sessions.writes.Load() >= writes }, isolateFault, delayFault, clockFault, transferFault)
	reads, acks := followers.finish(), sessions.finish()

	all, byFollowers := sessions.reads.Load(), sessions.followerReads.Load()
	t.Logf("%d writes; %d token reads, %d of them served by followers", sessions.writes.Load(), all, byFollowers)
	if byFollowers < all/4 {
		t.Errorf("followers served only %d of %d token reads, want a quarter", byFollowers, all)
	}

	kinds, stalest := map[string]int{}, time.Duration(0)
	for _, read := range reads {
		kinds[read.kind()]++
		stalest = max(stalest, read.info.Staleness)
	}
	t.Logf("%d recorded follower reads, up to %v stale: %v", len(reads), stalest, kinds)
	maps.DeleteFunc(kinds, func(_ string, count int) bool { return count < leastSuccesses })
	if len(kinds) < kindsOfRead {
		t.Errorf("followers served enough of only these reads: %v", kinds)
	}
	c.repeatOnLeader(reads)
	must(t, checkStaleness(reads, acks))
}

// The timestamps that a fast clock issued stay ahead after its node has left service.
func TestStalenessAllowsForAFastClockThatHasLeftService(t *testing.T) {
	t.Parallel()
	c := startSkewedCluster(t)
	fast := c.nodes[0]
	c.lead(fast)
	var first hlc.Timestamp
	acks := map[string][]time.Time{}
	for range 2 {
		result, err := fast.client.Increment(within(t, patience), "k", 1)
		must(t, err)
		first, acks["k"] = cmp.Or(first, result.Timestamp), append(acks["k"], time.Now())
	}
	clockFault.inject(c, fast)
	for _, n := range c.others(fast) {
		read := followerRead{keys: []string{"k"}, began: time.Now()}
		must(t, read.perform(within(t, patience), n.client, client.At(first)))
		must(t, checkStaleness([]followerRead{read}, acks))
	}
}

// repeatOnLeader fails unless the leader gives each read's answer at its timestamp.
func (c *cluster) repeatOnLeader(reads []followerRead) {
	c.t.Helper()
	leader := c.leader()
	for _, read := range reads {
		again := followerRead{keys: read.keys}
		eventually(c.t, "the leader's answer", func(ctx context.Context) error {
			if err := again.perform(ctx, leader.client, client.At(read.info.Timestamp)); err != nil || !again.info.Follower {
				return err
			}
			leader = c.leader()
			return fmt.Errorf("%s answered as a follower", again.info.Node)
		})
		if !maps.Equal(read.found, again.found) {
			c.t.Fatalf("%v found %v, but the leader finds %v", read, read.found, again.found)
		}
	}
}
