package e2e

import (
	"context"
	"fmt"
	"iter"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/test/load"
)

// probeKey takes the writes by which the harness tells that a cluster works.
const probeKey = "probe"

// node is one kvnode, across its restarts.
type node struct {
	*process // the latest

	t                  *testing.T
	name, address, dir string
	// skew and flags take effect at the next start.
	skew  time.Duration
	flags []string
	// client goes through this node and no other.
	client *client.Client
}

// connect returns a client that talks only to the given nodes.
func connect(t *testing.T, nodes ...*node) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{Endpoints: addresses(nodes), OnlyEndpoints: true})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func addresses(nodes []*node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.address)
	}
	return list
}

// freshSession keeps a call from carrying a token, which would hide a stale read.
func freshSession() client.Option { return client.WithSession(client.NewSession()) }

func (n *node) command(extra ...string) *exec.Cmd {
	return binary("kvnode", slices.Concat([]string{
		"start", "--name", n.name, "--data", n.dir, "--listen", n.address, "--clock-skew", n.skew.String(), "--allow-faults",
	}, n.flags, extra)...)
}

func (n *node) start() {
	n.t.Helper()
	n.process = startServer(n.t, n.name, n.command())
}

// setSkew steps the wall clock. Like a real one, it stays so across restarts.
func (n *node) setSkew(skew time.Duration) {
	n.t.Helper()
	n.skew = skew
	must(n.t, n.client.SetClockSkew(within(n.t, patience), skew))
}

func (n *node) setNetwork(isolate bool, delay time.Duration) {
	n.t.Helper()
	must(n.t, n.client.SetNetwork(within(n.t, patience), isolate, delay))
}

// awaitState waits until the node says that it is in state, and returns what it said.
func (n *node) awaitState(state hlc.State) (own *kvpb.NodeStatus) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("%s to be %v", n.name, state), func(ctx context.Context) error {
		status, err := n.client.Status(ctx)
		if err != nil {
			return err
		}
		for _, own = range status.Nodes {
			if own.Name == n.name && own.State == state.String() {
				return nil
			}
		}
		return fmt.Errorf("it reports %v", status)
	})
	return own
}

// awaitWrite waits until a write through the node is acknowledged.
func (n *node) awaitWrite() (result client.WriteResult) {
	n.t.Helper()
	eventually(n.t, "a write through "+n.name, func(ctx context.Context) (err error) {
		result, err = n.client.Put(ctx, probeKey, nil, freshSession())
		return err
	})
	return result
}

// rangeOf returns the range that holds key, as the node sees it.
func (n *node) rangeOf(ctx context.Context, key string) (*kvpb.RangeStatus, error) {
	list, err := n.client.Ranges(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range list.Ranges {
		if kvpb.Holds(r.Span.GetStart(), r.Span.GetEnd(), []byte(key)) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%s knows of no range for %s", n.name, key)
}

func collect[T any](results iter.Seq2[T, error]) (all []T, _ error) {
	for result, err := range results {
		if err != nil {
			return nil, err
		}
		all = append(all, result)
	}
	return all, nil
}

// kvctlCommand prepares a run of kvctl that has n as its only endpoint.
func (n *node) kvctlCommand(args ...string) *exec.Cmd {
	return binary("kvctl", append([]string{"-e", n.address, "--timeout", (patience / 2).String()}, args...)...)
}

// kvctl runs a command that must succeed, and returns what it printed.
func (n *node) kvctl(stdin string, args ...string) string {
	n.t.Helper()
	cmd := n.kvctlCommand(args...)
	cmd.Stdin = strings.NewReader(stdin)
	code, output := runToEnd(n.t, cmd)
	if code != 0 {
		n.t.Fatalf("%v exited with %d:\n%s", cmd, code, output)
	}
	return strings.TrimSpace(output)
}

func (n *node) wantValue(key string, want int64) {
	n.t.Helper()
	got, err := load.VersionOf(n.client.Get(within(n.t, patience), key, freshSession()))
	if err != nil || got.Value != want {
		n.t.Fatalf("through %s, %s is %d (error %v), want %d", n.name, key, got.Value, err, want)
	}
}
