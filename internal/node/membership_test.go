package node_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func TestANodeWithNoReplicaServesEveryCall(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	kv := through(t, c, c.Add())
	for i := range 3 {
		lead(t, c, i)
		must(kv.Put(ctx, "k", fmt.Append(nil, i)))
		if item := wantValue(t, kv, "k", fmt.Sprint(i), client.MaxStaleness(time.Hour)); item.Read.Node != c.Config(i).Name {
			t.Errorf("%s served the read, not the leader", item.Read.Node)
		}
	}
	if r := must(kv.Ranges(ctx)).Ranges; len(r) != 1 || !slices.Equal(slices.Sorted(slices.Values(r[0].Replicas)), []string{"n1", "n2", "n3"}) || r[0].Bytes == 0 {
		t.Errorf("the ranges are %v", r)
	}
	_, err := kv.Get(ctx, "k", client.MaxStaleness(time.Hour), client.LocalOnly())
	wantError(t, err, client.ErrUnavailable, "no replica")
}

func TestNodesFindEachOtherAtNewAddresses(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	must(through(t, c).Put(ctx, "k", []byte("v")))
	for i := range 3 {
		c.Stop(i)
	}
	// No stored address is right any more. All they have is one on the join list.
	for i := range 3 {
		c.Config(i).Listen, c.Config(i).Join = "127.0.0.1:0", c.Addresses()[:1]
		c.Restart(i)
	}
	c.AwaitFormed()
	kv := through(t, c, 2)
	wantValue(t, kv, "k", "v")
	for i, status := range must(kv.Status(ctx)).Nodes {
		if j := slices.Index(c.Addresses(), status.Address); j < 0 || c.Config(j).Name != status.Name {
			t.Errorf("member %d is %v, and the addresses are %v", i+1, status, c.Addresses())
		}
	}
}

func TestAWipedNodeComesBackAsANewNode(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	must(through(t, c).Put(ctx, "k", []byte("v")))
	c.Stop(2)
	c.Wipe(2)
	c.Restart(2)
	kv := through(t, c, 2)
	wantValue(t, kv, "k", "v")
	nodes := must(kv.Status(ctx)).Nodes
	if len(nodes) != 4 || nodes[3].Id != 4 || nodes[3].Name != "n3" || !slices.ContainsFunc(nodes, func(n *kvpb.NodeStatus) bool {
		return n.Name == fmt.Sprint("n3~", n.Id) && n.State == "unreachable"
	}) {
		t.Fatalf("the members are %v", nodes)
	}
}

func TestAJoinerThatCannotBelongIsRefused(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 1, func(i int, cfg *node.Config) {
		switch i {
		case 1:
			cfg.MaxOffset = time.Second
		case 2:
			cfg.Name = "n1"
		case 3:
			cfg.ClockSkew, cfg.Join = 8*time.Hour, cfg.Join[:1] // it takes most of the list to outvote it
		}
	})
	wantCode(t, c.Wait(c.Add()), kvpb.Error_INVALID, "founded with 500ms")
	wantCode(t, c.Wait(c.Add()), kvpb.Error_INVALID, `the name "n1" belongs to node 1`)

	ctx, fast := deadline(t), through(t, c, c.Add())
	nodetest.Eventually(t, "it reports its clock", func() bool { return must(fast.Status(ctx)).Nodes[0].State == "clock-violation" })
	if members := must(through(t, c, 0).Status(ctx)).Nodes; len(members) != 1 {
		t.Fatalf("the members are %v", members)
	}
	check(fast.SetClockSkew(ctx, 0))
	c.AwaitFormed()
}

func TestCallsForAnotherClusterOrNodeAreRefused(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 1)
	id, conn := must(through(t, c).Status(ctx)).ClusterId, stock(t, c.Addresses()[0])

	_, err := kvpb.NewKVClient(conn).Now(metadata.AppendToOutgoingContext(ctx, rpc.ClusterHeader, "other"), &kvpb.NowRequest{})
	wantCode(t, err, kvpb.Error_WRONG_CLUSTER, id)
	probe := func(headers ...string) error {
		_, err := peerpb.NewPeerClient(conn).Probe(metadata.AppendToOutgoingContext(ctx, headers...), &peerpb.ProbeRequest{})
		return err
	}
	wantCode(t, probe(rpc.ToHeader, "1"), kvpb.Error_WRONG_CLUSTER, id)
	wantCode(t, probe(rpc.ClusterHeader, id, rpc.ToHeader, "2"), kvpb.Error_WRONG_CLUSTER, "is node 1")
	check(probe(rpc.ClusterHeader, id, rpc.ToHeader, "1"))
}

func TestRacingInitsFoundOneClusterWhenNoNodeListsItself(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	// A closed port keeps each from founding until both addresses are known.
	c := nodetest.New(t, func(_ int, cfg *node.Config) { cfg.Join = []string{"127.0.0.1:1"} })
	c.Add()
	c.Add()
	for i := range 2 {
		c.Config(i).Join = []string{c.Addresses()[1-i]}
		c.Restart(i)
	}
	clusters := make(chan string)
	for _, kv := range []*client.Client{through(t, c, 0), through(t, c, 1)} {
		go func() { clusters <- must(kv.Init(ctx)).ClusterId }()
	}
	if a, b := <-clusters, <-clusters; a != b {
		t.Fatalf("the inits founded %s and %s", a, b)
	}
	c.AwaitFormed()
}
