package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

const jump = 8 * time.Hour

func TestOneJumpLeavesNothingInTheFuture(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	tr := c.startTraffic(everyVerb)
	victim := c.leader()
	restart := func(skew time.Duration) {
		victim.kill()
		victim.skew = skew
		victim.start()
	}

	// It jumps while it leads, and then boots with the fast clock.
	victim.setSkew(jump)
	c.wantOutOfService(victim)
	restart(jump)
	c.wantOutOfService(victim)

	// Neither run may have left a mark that the corrected clock must wait hours for.
	restart(0)
	c.awaitHealthy()
	c.lead(victim)
	for _, n := range c.nodes {
		n.wantTrueTime()
	}
	tr.awaitProgress()
	for _, op := range c.verify(tr, check.Get, check.Put) {
		if op.Result.Timestamp.Time().After(time.Now().Add(maxOffset)) {
			t.Fatalf("a timestamp lies in the future: %v", op)
		}
	}
}

func (c *cluster) setSkews(skew time.Duration) {
	c.t.Helper()
	for _, n := range c.nodes {
		n.setSkew(skew)
	}
}

// awaitReason waits until every node is out of service, with phrase in its reason.
func (c *cluster) awaitReason(phrase string) {
	c.t.Helper()
	for _, n := range c.nodes {
		eventually(c.t, fmt.Sprintf("%s to say %q", n.name, phrase), func(context.Context) error {
			if reason := n.awaitState(hlc.Violation).Reason; !strings.Contains(reason, phrase) {
				return fmt.Errorf("it says %q", reason)
			}
			return nil
		})
	}
}

func TestAJumpOfAllClocksByDaysIsNotFollowed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.setSkews(48 * time.Hour)
	c.awaitReason("more than a day")
	c.setSkews(0)
	for _, n := range c.nodes {
		n.wantTrueTime()
	}
}

// This follows "When every clock was wrong" in docs/clocks.md.
func TestDataIsRecoveredAfterAllClocksJumpedTogether(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 3)
	old.nodes[0].kvctl("", "put", "kept/before", "1")
	old.setSkews(jump)
	for _, n := range old.nodes {
		eventually(t, n.name+" to follow the jump", func(context.Context) error {
			if ts := n.awaitWrite().Timestamp; time.Until(ts.Time()) < jump/2 {
				return fmt.Errorf("it wrote at %v", ts)
			}
			return nil
		})
	}
	old.nodes[0].kvctl("", "put", "kept/during", "2")

	// Timestamps cannot go back, so the nodes wait, and say what else can be done.
	old.setSkews(0)
	old.awaitReason("docs/clocks.md")

	for _, n := range old.nodes {
		n.stop(syscall.SIGTERM)
		n.skew = jump
	}
	old.start()
	exported := old.nodes[0].kvctl("", "export", "", "--prefix")
	fresh := startCluster(t, 1).nodes[0]
	fresh.kvctl(exported, "import", "-")
	fresh.wantTrueTime()
	for key, want := range map[string]int64{"kept/before": 1, "kept/during": 2} {
		fresh.wantValue(key, want)
	}
}
