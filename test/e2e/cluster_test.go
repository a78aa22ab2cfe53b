package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const replicasPerRange = 3

// cluster is the nodes of one test. Its methods belong to the test's goroutine.
type cluster struct {
	t     *testing.T
	nodes []*node
	// client has every node as an endpoint.
	client *client.Client

	// thinkTime is the longest pause between a worker's calls.
	thinkTime   time.Duration
	workerCount int
	// successes counts what the traffic got done.
	successes tally
	// busyKey returns a key that has traffic, for a fault to aim at.
	busyKey func() string
}

// newCluster lays out nodes that have each other on their join lists, and starts none.
func newCluster(t *testing.T, size int) *cluster {
	t.Helper()
	c, ports := &cluster{t: t, thinkTime: 8 * time.Millisecond, busyKey: func() string { return probeKey }}, reservePorts(t)
	for i := range size {
		n := &node{t: t, name: fmt.Sprint("n", i+1), address: loopback(ports.port(i)), dir: t.TempDir()}
		n.client = connect(t, n)
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		n.flags = []string{"--join", strings.Join(addresses(c.nodes), ",")}
	}
	c.client = connect(t, c.nodes...)
	return c
}

// startCluster returns a formed cluster whose clocks are right.
func startCluster(t *testing.T, size int) *cluster {
	t.Helper()
	c := newCluster(t, size)
	c.found()
	return c
}

// startSkewedCluster returns three formed nodes with clocks at +150, 0 and -150 ms.
func startSkewedCluster(t *testing.T) *cluster {
	t.Helper()
	c := newCluster(t, 3)
	c.nodes[0].skew, c.nodes[2].skew = 150*time.Millisecond, -150*time.Millisecond
	c.found()
	return c
}

func (c *cluster) start() {
	c.t.Helper()
	for _, n := range c.nodes {
		n.start()
	}
}

// found starts the nodes, and makes a cluster of them.
func (c *cluster) found() {
	c.t.Helper()
	c.start()
	_, err := c.client.Init(within(c.t, patience))
	must(c.t, err)
	c.awaitHealthy()
}

// awaitHealthy waits until every node serves, and knows of all replicas.
func (c *cluster) awaitHealthy() {
	c.t.Helper()
	for _, n := range c.nodes {
		n.awaitState(hlc.Serving)
		eventually(c.t, n.name+" to know of all replicas", func(ctx context.Context) error {
			short, err := c.shortRanges(ctx, n)
			if len(short) > 0 {
				return fmt.Errorf("these ranges have too few: %v", short)
			}
			return err
		})
		n.awaitWrite()
	}
}

// shortRanges returns the ranges that lack replicas, as n sees them.
func (c *cluster) shortRanges(ctx context.Context, n *node) ([]*kvpb.RangeStatus, error) {
	list, err := n.client.Ranges(ctx)
	return slices.DeleteFunc(list.GetRanges(), func(r *kvpb.RangeStatus) bool { return len(r.Replicas) >= min(len(c.nodes), replicasPerRange) }), err
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

// leader returns the node that says it leads a busy range. All must be running.
func (c *cluster) leader() (leader *node) {
	c.t.Helper()
	key := c.busyKey()
	eventually(c.t, "a leader", func(ctx context.Context) error {
		for _, leader = range c.nodes {
			if r, err := leader.rangeOf(ctx, key); err != nil || r.Leader == leader.name {
				return err
			}
		}
		return errors.New("no node claims to lead")
	})
	return leader
}

// lead makes n the leader of the users' range.
func (c *cluster) lead(n *node) {
	c.t.Helper()
	eventually(c.t, "a transfer to "+n.name, func(ctx context.Context) error {
		_, err := c.client.Transfer(ctx, probeKey, n.name)
		return err
	})
}

// awaitWritesWithout waits until every node but n has taken a write.
func (c *cluster) awaitWritesWithout(n *node) {
	c.t.Helper()
	for _, other := range c.others(n) {
		other.awaitWrite()
	}
}

// split makes key the first of a range.
func (c *cluster) split(key string) {
	c.t.Helper()
	eventually(c.t, "a split at "+key, func(ctx context.Context) error {
		_, err := c.client.Split(ctx, key)
		return err
	})
}
