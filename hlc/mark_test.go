package hlc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestCleanStopStoresTheLastTimestamp(t *testing.T) {
	simulateServing(t, 1, func(c *cluster) {
		n := c.nodes[0]
		old := n.Clock()
		last := mustNow(c, old)
		n.restart(c.T)
		wantRefused(c.T, old, 0, ErrSuspended)
		if n.StartMark() != last {
			c.Errorf("the mark is %v, want %v", n.StartMark(), last)
		}
		wantUpdate(c.T, n.Clock(), 0, last+1)
	})
}

func TestCrashWaitsForTheMark(t *testing.T) {
	simulateServing(t, 1, func(c *cluster) {
		n := c.nodes[0]
		n.crash(c.T)
		c.hold(maxOffset+markSlack-markInterval, Starting, n)
		c.await(markInterval+tickInterval, Serving, n)
		if now := n.Clock().Physical(); now < n.StartMark() {
			c.Errorf("serving at %v, before the mark %v", now, n.StartMark())
		}
	})
}

func TestMarkIsStoredFourTimesASecond(t *testing.T) {
	simulateServing(t, 1, func(c *cluster) {
		_, before := c.nodes[0].disk.state()
		c.run(5 * time.Second)
		if _, after := c.nodes[0].disk.state(); after-before != 20 {
			c.Errorf("%d stores in 5s, want 20", after-before)
		}
	})
}

func TestBadDiskStopsTimestampsButNotVerdicts(t *testing.T) {
	for name, fault := range map[string]diskFault{"failing": failing, "stalled": stalled} {
		t.Run(name, func(t *testing.T) {
			simulateServing(t, 3, func(c *cluster) {
				n := c.nodes[0]
				n.disk.setFault(fault)
				c.run(time.Second)
				c.wantOnWallTime(n)
				c.run(time.Second)
				wantRefused(c.T, n.Clock(), 0, ErrMarkBehind)

				n.wall.SetSkew(time.Hour)
				c.await(tickInterval, Violation, n)
				n.wall.SetSkew(0)
				c.hold(3*time.Second, Violation, n)
				c.wantText(n.Status().Reason, "high-water mark")

				n.disk.setFault(healthy)
				c.await(2*tickInterval, Serving, n)
				c.wantOnWallTime(n)
			})
		})
	}
}

// A message hops between random nodes while their clocks, disks and processes
// misbehave. Rerun one seed with -run 'TestCausalChainsRise/seed=N$'.
func TestCausalChainsRise(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			simulateServing(t, 3, func(c *cluster) { checkCausalChains(c, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func checkCausalChains(c *cluster, rng *rand.Rand) {
	var message Timestamp
	issued := make(map[*node]Timestamp) // survives restarts
	hops := 0
	for range 3000 {
		n := c.nodes[rng.IntN(len(c.nodes))]
		received := message
		switch roll := rng.IntN(300); {
		case roll < 15:
			injectFault(c, n, rng)
		case roll < 90:
			c.step()
		case roll < 100: // a counter that is all but full, at or near the limit
			received = max(message, n.Clock().Physical().Add(maxOffset-time.Duration(rng.IntN(2))*ms)+MaxCounter-1)
		case roll < 130: // a new chain, which must still rise on each node
			received = 0
		}

		before := n.Clock().Last()
		ts, err := n.Clock().Update(received)
		if err != nil {
			known := errors.Is(err, ErrSuspended) || errors.Is(err, ErrMarkBehind) ||
				errors.Is(err, ErrTooFarAhead) || errors.Is(err, ErrCounterFull)
			if !known || n.Clock().Last() != before {
				c.Fatalf("node %d: %v, and its clock went from %v to %v", n.id, err, before, n.Clock().Last())
			}
			continue
		}
		switch mark, _ := n.disk.state(); {
		case ts <= received || ts <= issued[n]:
			c.Fatalf("node %d issued %v after issuing %v and receiving %v", n.id, ts, issued[n], received)
		case ts > mark:
			c.Fatalf("node %d issued %v, above its stored mark %v", n.id, ts, mark)
		case ts.Sub(n.Clock().Physical()) > maxOffset:
			c.Fatalf("node %d issued %v at physical time %v", n.id, ts, n.Clock().Physical())
		}
		message, issued[n] = ts, ts
		hops++
	}
	if hops < 100 {
		c.Errorf("only %d hops succeeded, too few to show anything", hops)
	}
}

func injectFault(c *cluster, n *node, rng *rand.Rand) {
	switch rng.IntN(12) {
	case 0:
		n.crash(c.T)
	case 1:
		n.restart(c.T)
	case 2, 3:
		n.disk.setFault(diskFault(1 + rng.IntN(3)))
		c.run(time.Duration(rng.IntN(2000)) * ms)
	case 4:
		n.wall.SetSkew(time.Duration(rng.IntN(4000)-2000) * ms)
	default:
		n.disk.setFault(healthy)
		n.wall.SetSkew(time.Duration(rng.IntN(300)-150) * ms)
		c.run(300 * ms)
	}
}
