package e2e

import (
	"syscall"
	"time"
)

// fault is one way to break a healthy cluster.
type fault struct {
	name string
	// inject returns when the fault has taken effect, with the way to undo it.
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
	transferFault = fault{"leader transfer", func(c *cluster, victim *node) func() {
		if victim == c.leader() {
			victim = c.others(victim)[0]
		}
		c.lead(victim)
		return func() {}
	}}
)

// longestHold bounds how long traffic gets to meet each fault, and each recovery.
const longestHold = 400 * time.Millisecond

// runFaults injects one fault at a time, in rounds. A round aims each kind once
// at the leader and once at a follower, in an order drawn from the seed. Rounds go
// on until -duration has passed and enough, if given, reports true. It leaves the
// cluster healthy.
func (c *cluster) runFaults(enough func() bool, kinds ...fault) {
	c.t.Helper()
	c.t.Logf("repeat these faults with -seed %d", *seed)
	rng := dice(0)
	hold := func() { time.Sleep(longestHold/4 + time.Duration(rng.Int64N(int64(longestHold*3/4)))) }
	fired := map[string]int{}
	for end, more := time.Now().Add(*duration), true; more; more = time.Now().Before(end) || enough != nil && !enough() {
		for _, i := range rng.Perm(2 * len(kinds)) {
			hold()
			kind, victim, role := kinds[i/2], c.leader(), "leader"
			if followers := c.others(victim); i%2 == 1 && len(followers) > 0 {
				victim, role = pick(rng, followers), "follower"
			}
			c.t.Logf("%s %s: %s, a %s", time.Now().Format(time.StampMilli), kind.name, victim.name, role)
			heal := kind.inject(c, victim)
			fired[kind.name]++
			hold()
			heal()
			c.awaitHealthy()
			if c.t.Failed() {
				c.t.FailNow()
			}
		}
	}
	for _, kind := range kinds {
		if fired[kind.name] == 0 {
			c.t.Fatalf("the fault %q never fired", kind.name)
		}
	}
	c.t.Logf("faults: %v", fired)
}
