package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/test/check"
)

const (
	maxOffset    = 500 * time.Millisecond
	threshold    = 400 * time.Millisecond
	removalLimit = 3 * time.Second
	// driftStep is too small to count as a step of the wall clock.
	driftStep, driftInterval = 30 * time.Millisecond, 50 * time.Millisecond
)

var (
	removalLine  = regexp.MustCompile(`time=(\S+) level=ERROR msg="clock is out of service".*`)
	loggedOffset = regexp.MustCompile(`node \d+: (\S+) ±([\d.]+\pL+)`)
)

// clockError is a way for a right clock to go wrong.
type clockError struct {
	skew  time.Duration
	drift bool
}

// apply returns the moment at which n's clock went out of bounds, and its skew then.
func (e clockError) apply(n *node) (at time.Time, skew time.Duration) {
	n.t.Helper()
	for n.skew != e.skew {
		next := e.skew
		if e.drift {
			time.Sleep(driftInterval)
			next = n.skew + max(-driftStep, min(driftStep, e.skew-n.skew))
		}
		if at.IsZero() && next.Abs() > threshold {
			at, skew = time.Now(), next
		}
		n.setSkew(next)
	}
	return at, skew
}

func TestABadClockRemovesOnlyItsOwnNode(t *testing.T) {
	t.Parallel()
	steps := []clockError{{skew: 2 * time.Second}, {skew: -2 * time.Second}, {skew: 8 * time.Hour}}
	drifts := []clockError{{skew: 2 * maxOffset, drift: true}, {skew: -2 * maxOffset, drift: true}}
	for _, tc := range []struct {
		name   string
		size   int
		leader bool
		errors []clockError
	}{
		{"leader", 3, true, append(steps, drifts...)},
		{"follower", 3, false, append(steps, drifts...)},
		{"leader of five", 5, true, append(drifts, clockError{skew: 2 * maxOffset}, clockError{skew: -2 * maxOffset})},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, tc.size)
			// Messages carry clocks, so traffic gives a bad one every chance to spread.
			tr := c.newTraffic()
			for _, n := range c.nodes {
				tr.add(1, n.client, hastyTimeout, everyVerb)
			}
			for _, e := range tc.errors {
				victim := c.leader()
				if !tc.leader {
					victim = c.others(victim)[0]
				}
				c.wantRemovalAndReturn(victim, e)
			}
			var h check.History
			tr.finish(&h)
			must(t, h.Verify())
		})
	}
}

func (c *cluster) wantRemovalAndReturn(victim *node, e clockError) {
	c.t.Helper()
	logged := map[*node]int{}
	for _, n := range c.nodes {
		logged[n] = len(n.log())
	}
	removal := func(n *node) []string { return removalLine.FindStringSubmatch(n.log()[logged[n]:]) }

	wrongSince, skew := e.apply(victim)
	c.wantOutOfService(victim)
	var line []string
	eventually(c.t, "the removal to be logged", func(context.Context) error {
		if line = removal(victim); line == nil {
			return errors.New("it is not")
		}
		return nil
	})
	// By the log, which keeps true time, so that a slow test does not count against the node.
	removed, err := time.Parse(time.RFC3339, line[1])
	must(c.t, err)
	took := removed.Sub(wrongSince).Round(time.Millisecond)
	c.t.Logf("skew %v (drift: %t): %s left service after %v", e.skew, e.drift, victim.name, took)
	if took > removalLimit {
		c.t.Errorf("that is more than %v", removalLimit)
	}
	c.wantOffsets(line[0], min(-skew, -e.skew), max(-skew, -e.skew))

	victim.setSkew(0)
	c.awaitHealthy()
	victim.wantTrueTime()
	for _, n := range c.others(victim) {
		if line := removal(n); line != nil {
			c.t.Fatalf("%s left service too: %s", n.name, line[0])
		}
	}
}

// wantOffsets checks that a log line gives the threshold, and an offset from low
// to high for every peer.
func (c *cluster) wantOffsets(line string, low, high time.Duration) {
	c.t.Helper()
	offsets := loggedOffset.FindAllStringSubmatch(line, -1)
	if len(offsets) != len(c.nodes)-1 || !strings.Contains(line, fmt.Sprint("threshold=", threshold)) {
		c.t.Fatalf("the log lacks a peer's offset or the threshold: %s", line)
	}
	for _, match := range offsets {
		offset, offsetErr := time.ParseDuration(match[1])
		margin, marginErr := time.ParseDuration(match[2])
		must(c.t, errors.Join(offsetErr, marginErr))
		if margin += driftStep; offset < low-margin || offset > high+margin {
			c.t.Fatalf("the log has the offset %v, want %v to %v: %s", offset, low, high, line)
		}
	}
}

// wantOutOfService checks that victim comes to refuse clients, and that the others serve.
func (c *cluster) wantOutOfService(victim *node) {
	c.t.Helper()
	victim.awaitState(hlc.Violation)
	for _, n := range c.others(victim) {
		n.wantTrueTime()
	}
	// The call retries until its deadline, and has no reason to give if that comes first.
	eventually(c.t, victim.name+" to give its clock as the reason", func(context.Context) error {
		_, err := victim.client.Put(within(c.t, replicaTimeout), probeKey, nil)
		if err == nil {
			c.t.Fatalf("%s took a write while out of service", victim.name)
		}
		if errors.Is(err, client.ErrUnavailable) && strings.Contains(err.Error(), "clock") {
			return nil
		}
		return err
	})
}

// wantTrueTime checks the timestamp and the token of a write through n.
func (n *node) wantTrueTime() {
	n.t.Helper()
	earliest := time.Now().Add(-maxOffset)
	result := n.awaitWrite()
	latest := time.Now().Add(maxOffset)
	token, err := kvpb.ParseToken(result.Token)
	must(n.t, err)
	for _, ts := range []hlc.Timestamp{result.Timestamp, token.Timestamp} {
		if ts.Time().Before(earliest) || ts.Time().After(latest) {
			n.t.Fatalf("a write through %s got %v, want a time from %v to %v", n.name, ts, earliest, latest)
		}
	}
}

func TestANodeCanExitOnABadClock(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--on-clock-violation", "exit")
	}
	c.found()
	victim := c.leader()
	victim.mayExit.Store(true)
	// The node may be gone before it has answered, so only its exit tells.
	stepErr := victim.client.SetClockSkew(within(t, attemptTimeout), 2*time.Second)
	if code := victim.wait(); code != 1 || !strings.Contains(victim.log(), "kvnode: the clock is out of bounds") {
		t.Fatalf("%s exited with %d, want 1 and the reason (the step's error: %v)", victim.name, code, stepErr)
	}
	c.awaitWritesWithout(victim)
	victim.start()
	c.awaitHealthy()
}
