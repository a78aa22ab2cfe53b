package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/test/check"
)

// withoutErrors runs each change under load, and fails if any call through the
// client got an error.
func (c *cluster) withoutErrors(through *client.Client, changes ...func()) {
	c.t.Helper()
	tr := c.newTraffic()
	tr.add(8, through, patience, everyVerb)
	tr.awaitProgress()
	for _, change := range changes {
		change()
		tr.awaitProgress()
	}
	for _, op := range c.verify(tr, check.Get, check.Put, check.Increment) {
		if op.Outcome != check.Done && op.Outcome != check.ConditionFailed {
			c.t.Errorf("a client got an error: %v", op)
		}
	}
}

func TestOneNodeGrowsToThreeUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	founder := c.nodes[0]
	founder.flags = nil
	founder.start()
	founder.awaitWrite()
	c.withoutErrors(founder.client, c.nodes[1].start, c.nodes[2].start, c.awaitHealthy)

	founder.kill()
	c.awaitWritesWithout(founder)
}

func TestSIGTERMHandsOverWithNoErrorToClients(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	var restarts []func()
	for _, n := range c.nodes {
		restarts = append(restarts, func() {
			c.lead(n)
			n.stop(syscall.SIGTERM)
			// With no handover, they would name it until its lease ran out.
			for _, other := range c.others(n) {
				r, err := other.rangeOf(within(t, patience), probeKey)
				if err != nil || r.Leader == n.name {
					t.Fatalf("after %s has exited, %s sees the range as %v (error %v)", n.name, other.name, r, err)
				}
			}
			n.start()
			c.awaitHealthy()
		})
	}
	c.withoutErrors(c.client, restarts...)
}

func TestRacingAndRepeatedInitsFoundOneCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	c.start()
	for _, n := range c.nodes {
		n.awaitState(hlc.Starting)
	}
	results := make([]*kvpb.InitResponse, len(c.nodes))
	var inits sync.WaitGroup
	for i, n := range c.nodes {
		inits.Go(func() {
			var err error
			if results[i], err = n.client.Init(within(t, patience)); err != nil {
				t.Errorf("init through %s: %v", n.name, err)
			}
		})
	}
	inits.Wait()
	c.awaitHealthy()

	id := results[0].GetClusterId()
	c.nodes[0].kvctl("", "put", "k", "1")
	for i, n := range c.nodes {
		again := n.kvctl("", "init")
		if results[i].GetClusterId() != id || !strings.Contains(again, id) || !strings.Contains(again, "already") {
			t.Errorf("init through %s gave %v and then %q, want the cluster %s", n.name, results[i], again, id)
		}
		n.wantValue("k", 1)
	}
}

func TestInitNeedsAMajority(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	first := c.nodes[0]
	first.start()
	first.awaitState(hlc.Starting)
	wantExit(t, first.kvctlCommand("init", "--timeout", "2s"), 5, "founding needs 2 of the 3 nodes")
	if own := first.awaitState(hlc.Starting); own.Id != 0 {
		t.Fatalf("the node has a cluster: %v", own)
	}

	c.nodes[1].start()
	first.kvctl("", "init")
	c.awaitWritesWithout(c.nodes[2])
	c.nodes[2].start()
	c.awaitHealthy()
}

func TestAnotherMaxOffsetIsRefused(t *testing.T) {
	t.Parallel()
	const refusal = "--max-offset is 250ms, but the cluster was founded with 500ms"
	c := newCluster(t, 2)
	founder, joiner := c.nodes[0], c.nodes[1]
	founder.flags = nil
	founder.start()
	founder.awaitWrite()
	wantExit(t, joiner.command("--max-offset", "250ms"), 2, refusal)
	founder.stop(syscall.SIGTERM)
	wantExit(t, founder.command("--max-offset", "250ms"), 2, refusal)

	// The refusals have spoilt neither directory.
	c.start()
	c.awaitHealthy()
}

func TestAnAddressBeyondLoopbackIsRefusedBeforeItIsBound(t *testing.T) {
	t.Parallel()
	n := newCluster(t, 1).nodes[0]
	// The port is taken, so a node that tried to bind it would fail in another way.
	taken, err := net.Listen("tcp", loopback(0))
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	address := fmt.Sprint("0.0.0.0:", taken.Addr().(*net.TCPAddr).Port)
	for _, flag := range []string{"--listen", "--gossip-listen", "--http-listen"} {
		wantExit(t, n.command(flag, address), 2, address+" is not a loopback address")
	}
}
