package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/load"
)

// fault is one way to break a healthy cluster.
type fault struct {
	name string
	// inject returns when the fault has taken effect, with the way to undo it, or
	// nil if it did nothing.
	inject func(c *cluster, victim *node) (heal func())
}

var (
	killFault = fault{"kill -9", func(c *cluster, victim *node) func() {
		victim.kill()
		c.awaitWritesWithout(victim)
		return victim.start
	}}
	killAllFault = fault{"kill -9 of all", func(c *cluster, _ *node) func() {
		// Frozen first, so that none outlives another by the time that an exit takes.
		for _, n := range c.nodes {
			n.signal(syscall.SIGSTOP)
		}
		for _, n := range c.nodes {
			n.kill()
		}
		return c.start
	}}
	pauseFault = fault{"SIGSTOP", func(c *cluster, victim *node) func() {
		victim.signal(syscall.SIGSTOP)
		c.awaitWritesWithout(victim)
		return func() { victim.signal(syscall.SIGCONT) }
	}}
	isolateFault = fault{"isolation", func(c *cluster, victim *node) func() {
		victim.setNetwork(true, 0)
		c.awaitWritesWithout(victim)
		return func() { victim.setNetwork(false, 0) }
	}}
	delayFault = fault{"delay", func(_ *cluster, victim *node) func() {
		victim.setNetwork(false, 200*time.Millisecond)
		return func() { victim.setNetwork(false, 0) }
	}}
	clockFault     = clockStep("clock step forward", 2*time.Second)
	clockBackFault = clockStep("clock step back", -2*time.Second)
	transferFault  = fault{"leader transfer", func(c *cluster, victim *node) func() {
		key := c.busyKey()
		eventually(c.t, "a transfer", func(ctx context.Context) error {
			r, err := victim.rangeOf(ctx, key)
			if err == nil {
				followers := slices.DeleteFunc(r.Replicas, func(name string) bool { return name == r.Leader })
				_, err = c.client.Transfer(ctx, key, followers[max(0, slices.Index(followers, victim.name))])
			}
			return err
		})
		return func() {}
	}}
	// The node's replicas move away. It comes back empty, as a new member, and gets others.
	replaceFault = fault{"replacement", func(c *cluster, victim *node) func() {
		victim.mayExit.Store(true)
		id := fmt.Sprint(victim.awaitState(hlc.Serving).Id) // its name goes when it does
		awaitNone(c.t, "the replicas of "+victim.name, func(ctx context.Context) (int, error) {
			answer, err := c.client.Decommission(ctx, id)
			if err != nil || answer.Done {
				return 0, err
			}
			return int(answer.Replicas) + 1, nil
		})
		if code := victim.wait(); code != 0 {
			c.t.Fatalf("%s exited with %d once it was decommissioned", victim.name, code)
		}
		return func() {
			must(c.t, os.RemoveAll(victim.dir))
			victim.start()
			awaitNone(c.t, "the ranges that lack a replica", func(ctx context.Context) (int, error) {
				short, err := c.shortRanges(ctx, victim)
				return len(short), err
			})
		}
	}}
)

func clockStep(name string, step time.Duration) fault {
	return fault{name, func(c *cluster, victim *node) func() {
		skew := victim.skew
		victim.setSkew(skew + step)
		victim.awaitState(hlc.Violation)
		c.awaitWritesWithout(victim)
		return func() { victim.setSkew(skew) }
	}}
}

// splitFault cuts a busy range in two, at most once in each period. Ranges never merge, so
// that bounds their number.
func splitFault(period time.Duration) fault {
	var next time.Duration
	return fault{"split", func(c *cluster, victim *node) func() {
		if now() < next {
			return nil
		}
		var key string
		eventually(c.t, "a key within a range", func(ctx context.Context) error {
			key = c.busyKey()
			r, err := victim.rangeOf(ctx, key)
			if err == nil && string(r.Span.GetStart()) == key {
				return fmt.Errorf("a range begins at %s", key)
			}
			return err
		})
		c.split(key)
		next = now() + period
		return func() {} // the new range is then balanced
	}}
}

// longestHold bounds how long traffic gets to meet each fault, and each recovery.
const longestHold = 400 * time.Millisecond

// runFaults injects one fault at a time, in rounds. A round aims each kind once
// at the leader and once at a follower, in an order drawn from the seed. After the
// first round it stops once -duration has passed and enough, if given, reports
// true. It leaves the cluster healthy.
func (c *cluster) runFaults(enough func() bool, kinds ...fault) {
	c.t.Helper()
	c.t.Logf("repeat these faults with -seed %d", *seed)
	rng := dice(0)
	hold := func() { time.Sleep(longestHold/4 + load.UpTo(rng, longestHold*3/4)) }
	fired := map[string]int{}
	var round []int
	end := time.Now().Add(*duration)
	for count := 0; count < 2*len(kinds) || time.Now().Before(end) || enough != nil && !enough(); count++ {
		if len(round) == 0 {
			round = rng.Perm(2 * len(kinds))
		}
		kind, atFollower := kinds[round[0]/2], round[0]%2 == 1
		round = round[1:]

		hold()
		victim, role := c.leader(), "leader"
		if followers := c.others(victim); atFollower && len(followers) > 0 {
			victim, role = pick(rng, followers), "follower"
		}
		c.t.Logf("%s %s: %s (%s)", time.Now().Format(time.StampMilli), kind.name, victim.name, role)
		heal := kind.inject(c, victim)
		if heal == nil {
			continue
		}
		fired[kind.name]++
		hold()
		heal()
		c.awaitHealthy()
		if c.t.Failed() {
			c.t.FailNow()
		}
	}
	for _, kind := range kinds {
		if fired[kind.name] == 0 {
			c.t.Fatalf("the fault %q never fired", kind.name)
		}
	}
	c.t.Logf("faults: %v", fired)
}
