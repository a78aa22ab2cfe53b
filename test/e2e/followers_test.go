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
	"github.com/tidemark-kv/tidemark/test/check"
)

// It is not parallel, since it takes all the processor time that it can get.
func TestSessionsAndFollowerReadsHoldUnderFaults(t *testing.T) {
	const writes, sessionCount, kindsOfRead = 100_000, 512, 4
	c := startSkewedCluster(t)
	sessions := c.startSessions(sessionCount)
	followers := c.startFollowerReads(sessions)
	c.runFaults(func() bool { return sessions.writes.Load() >= writes }, isolateFault, delayFault, clockFault, transferFault)
	var h check.History
	reads := followers.finish()
	sessions.finish(&h)

	all, byFollowers := sessions.reads.Load(), sessions.followerReads.Load()
	t.Logf("%d writes; %d token reads, %d of them served by followers", sessions.writes.Load(), all, byFollowers)
	if byFollowers < all/4 {
		t.Errorf("followers served only %d of %d token reads, want a quarter", byFollowers, all)
	}

	kinds, stalest := map[string]int{}, time.Duration(0)
	for _, read := range reads {
		kinds[read.kind()]++
		stalest = max(stalest, read.Staleness)
	}
	t.Logf("%d recorded follower reads, up to %v stale: %v", len(reads), stalest, kinds)
	maps.DeleteFunc(kinds, func(_ string, count int) bool { return count < leastSuccesses })
	if len(kinds) < kindsOfRead {
		t.Errorf("followers served enough of only these reads: %v", kinds)
	}
	for _, read := range reads {
		h.Reads = append(h.Reads, read.Read)
	}
	h.Reads = append(h.Reads, c.repeatOnLeader(reads)...)
	must(t, h.Verify())
}

// The timestamps that a fast clock issued stay ahead after its node has left service.
func TestStalenessAllowsForAFastClockThatHasLeftService(t *testing.T) {
	t.Parallel()
	c := startSkewedCluster(t)
	fast := c.nodes[0]
	c.lead(fast)
	var first hlc.Timestamp
	acks := map[string][]time.Duration{}
	for range 2 {
		result, err := fast.client.Increment(within(t, patience), "k", 1)
		must(t, err)
		first, acks["k"] = cmp.Or(first, result.Timestamp), append(acks["k"], now())
	}
	clockFault.inject(c, fast)
	for _, n := range c.others(fast) {
		read := followerRead{keys: []string{"k"}}
		must(t, read.perform(within(t, patience), n.client, client.At(first)))
		must(t, check.Staleness([]check.Read{read.Read}, acks))
	}
}

// repeatOnLeader returns the leader's answer to each read, at its timestamp.
func (c *cluster) repeatOnLeader(reads []followerRead) (answers []check.Read) {
	c.t.Helper()
	leader := c.leader()
	for _, read := range reads {
		again := followerRead{keys: read.keys}
		eventually(c.t, "the leader's answer", func(ctx context.Context) error {
			if err := again.perform(ctx, leader.client, client.At(read.Timestamp)); err != nil || !again.follower {
				return err
			}
			leader = c.leader()
			return fmt.Errorf("%s answered as a follower", again.Node)
		})
		answers = append(answers, again.Read)
	}
	return answers
}
