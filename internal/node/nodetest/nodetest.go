// Package nodetest runs real nodes inside a test: real Pebble, Raft and loopback
// sockets, on file systems that can lose what was not synced.
package nodetest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tidemark-kv/tidemark/internal/node"
)

// Cluster is a test's nodes. Node i is named n1, n2 and so on. Its methods are
// for the test's own goroutine.
type Cluster struct {
	// BeforeStart, if set, may change the configuration of one run of node i. The
	// file system is in place by then, to be wrapped.
	BeforeStart func(i int, cfg *node.Config)

	t     testing.TB
	edits []func(i int, cfg *node.Config)
	nodes []*running
}

type running struct {
	cfg     node.Config
	disk    *vfs.MemFS
	full    *atomic.Bool
	stall   *sync.RWMutex // each disk operation passes it
	node    *node.Node
	address string
	cancel  context.CancelFunc // nil while it is stopped
	done    chan error
}

// New returns a cluster with no nodes yet, which ends with the test. Each edit
// may change a node's configuration.
func New(t testing.TB, edits ...func(i int, cfg *node.Config)) *Cluster {
	c := &Cluster{t: t, edits: edits}
	t.Cleanup(func() {
		for i := range c.nodes {
			c.Stop(i)
		}
	})
	return c
}

// Start returns a cluster of size nodes, fully replicated and led by the first.
func Start(t testing.TB, size int, edits ...func(i int, cfg *node.Config)) *Cluster {
	t.Helper()
	c := New(t, edits...)
	for range size {
		c.Add()
	}
	c.AwaitFormed()
	return c
}

// Add starts a node that founds the cluster or joins it, and returns its index.
func (c *Cluster) Add() int {
	c.t.Helper()
	i := len(c.nodes)
	cfg := node.Config{
		Dir: "/node", Name: fmt.Sprintf("n%d", i+1), Listen: "127.0.0.1:0",
		Join: c.Addresses(), AllowFaults: true, CacheBytes: 8 << 20, Version: "test",
	}
	cfg.Logger = slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", cfg.Name)
	for _, edit := range c.edits {
		edit(i, &cfg)
	}
	c.nodes = append(c.nodes, &running{cfg: cfg, disk: vfs.NewCrashableMem()})
	c.Restart(i)
	return i
}

// Config returns what node i starts with next, for the test to change.
func (c *Cluster) Config(i int) *node.Config { return &c.nodes[i].cfg }

// Wipe gives node i, which must be stopped, an empty disk.
func (c *Cluster) Wipe(i int) { c.nodes[i].disk = vfs.NewCrashableMem() }

// Node returns node i, as last started.
func (c *Cluster) Node(i int) *node.Node { return c.nodes[i].node }

// Addresses returns each node's gRPC address, running or not.
func (c *Cluster) Addresses() (addresses []string) {
	for _, r := range c.nodes {
		addresses = append(addresses, r.address)
	}
	return addresses
}

// Restart starts node i, at its last address, after stopping it if it runs.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.Stop(i)
	r := c.nodes[i]
	stall, full := new(sync.RWMutex), new(atomic.Bool)
	r.stall, r.full, r.cfg.FS = stall, full, errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		stall.RLock()
		defer stall.RUnlock()
		if full.Load() && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt) {
			return syscall.ENOSPC
		}
		return nil
	}))
	cfg := r.cfg
	if c.BeforeStart != nil {
		c.BeforeStart(i, &cfg)
	}
	n, err := node.New(cfg)
	if err != nil {
		c.t.Fatalf("starting %s: %v", r.cfg.Name, err)
	}
	done := make(chan error, 1)
	r.node, r.address, r.done = n, n.Address(), done
	r.cfg.Listen, r.cfg.GossipListen, r.cfg.HTTPListen = n.Address(), "127.0.0.1:0", "127.0.0.1:0"
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	go func() { done <- n.Run(ctx) }()
}

// Stop stops node i as SIGTERM would, if it runs.
func (c *Cluster) Stop(i int) {
	c.t.Helper()
	if r := c.nodes[i]; r.cancel != nil {
		r.cancel()
		if err := c.Wait(i); err != nil {
			c.t.Errorf("%s ended with: %v", r.cfg.Name, err)
		}
	}
}

// Ended reports whether node i has ended by itself, so that Wait would not wait.
func (c *Cluster) Ended(i int) bool { return len(c.nodes[i].done) > 0 }

// Wait returns what node i ends with.
func (c *Cluster) Wait(i int) error {
	c.t.Helper()
	r := c.nodes[i]
	select {
	case err := <-r.done:
		r.cancel()
		r.cancel = nil
		return err
	case <-time.After(time.Minute):
		c.t.Fatalf("%s did not end", r.cfg.Name)
		return nil
	}
}

// Crash cuts the power of some nodes at one moment. Each keeps what it had
// synced, and a random part of the rest.
func (c *Cluster) Crash(random *rand.Rand, nodes ...int) {
	c.t.Helper()
	// Whatever they sync after their disks are copied must reach nobody, so the
	// disks stall until the nodes can no longer speak.
	var thaws []func()
	for _, i := range nodes {
		thaws = append(thaws, c.StallDisk(i))
		c.nodes[i].loseUnsynced(random)
	}
	for _, i := range nodes {
		c.nodes[i].cancel()
		Eventually(c.t, "the node has stopped listening", func() bool { return !Listening(c.nodes[i].address) })
	}
	for j, i := range nodes {
		thaws[j]()
		c.Stop(i)
	}
}

// Listening reports whether a node's address takes connections.
func Listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

// Abandon is Crash for a node that the caller has cut off for good, or that has
// ended. It does not wait: the old run winds down on the old disk, and the node
// may restart at once.
func (c *Cluster) Abandon(random *rand.Rand, i int) {
	r := c.nodes[i]
	r.loseUnsynced(random)
	if done := r.done; r.cancel != nil {
		r.cancel()
		r.cancel, r.done = nil, nil
		c.t.Cleanup(func() { <-done }) //nolint:errcheck // however it ends, it is a crash
	}
}

func (r *running) loseUnsynced(random *rand.Rand) {
	// How much a copy draws depends on the files, which must not shift the caller's later draws.
	own := rand.New(rand.NewPCG(random.Uint64(), 0))
	r.disk = r.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: own.IntN(100), RNG: own})
}

// FillDisk makes node i's writes fail until it restarts.
func (c *Cluster) FillDisk(i int) { c.nodes[i].full.Store(true) }

// StallDisk makes node i's disk hang until thaw is called.
func (c *Cluster) StallDisk(i int) (thaw func()) {
	stall := c.nodes[i].stall
	stall.Lock()
	return stall.Unlock
}

// AwaitFormed waits until each running node serves, sees the others, and has its
// ranges fully replicated.
func (c *Cluster) AwaitFormed() {
	c.t.Helper()
	up := slices.DeleteFunc(slices.Clone(c.nodes), func(r *running) bool { return r.cancel == nil })
	Eventually(c.t, "the cluster has formed", func() bool {
		return !slices.ContainsFunc(up, func(r *running) bool { return !r.node.Formed(len(up)) })
	})
}

// Eventually waits for a condition, and fails the test after a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
