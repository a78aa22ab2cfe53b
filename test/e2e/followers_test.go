package e2e

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

// It is not parallel, since it takes all the processor time that it can get.
func TestSessionsAndFollowerReadsHoldUnderFaults(t *testing.T) {
	const writes, sessionCount = 100_000, 512
	c := startSkewedCluster(t)
	sessions := c.startSessions(sessionCount, 0)
	followers := c.startFollowerReads(sessions)
	c.runFaults(func() bool { return c.successes.of(sessionWrite) >= writes }, isolateFault, delayFault, clockFault, transferFault)
	var h check.History
	followers.finish(&h)
	sessions.finish(&h)

	c.wantSuccesses(leastSuccesses, followerReadKinds)
	if all, byFollowers := c.successes.of(sessionRead), c.successes.of(sessionFollowerRead); byFollowers < all/4 {
		t.Errorf("followers served only %d of %d token reads, want a quarter", byFollowers, all)
	}
	h.Reads = append(h.Reads, c.repeatOnLeader(followers.record)...)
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
