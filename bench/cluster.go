package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-kv/tidemark/rpc/certs"
)

const (
	clusterSize  = 3
	setupTimeout = time.Minute
)

// cluster is a system's servers, with clients. It must be stopped, even if it
// failed to start.
type cluster struct {
	system  *system
	scratch string
	data    dataset
	running []*node
	died    func(error) // is told if a server exits by itself
	leader  *node
	stores  []store
}

func (c *cluster) dataDir() string { return filepath.Join(c.scratch, "data") }

// start launches the servers.
func (c *cluster) start(ctx context.Context, w workload) error {
	port, err := freePorts(clusterSize * portsPerNode)
	if err = errors.Join(err, os.Mkdir(c.dataDir(), 0o700)); err != nil {
		return err
	}
	var certsDir string
	if w.tls {
		certsDir = filepath.Join(c.dataDir(), "certs")
		if _, err := certs.Issue(certsDir, nil, time.Hour); err != nil {
			return err
		}
	}
	nodes := make([]*node, clusterSize)
	for i := range nodes {
		name := fmt.Sprint("n", i+1)
		nodes[i] = &node{name: name, dir: filepath.Join(c.dataDir(), name), firstPort: port + i*portsPerNode, certs: certsDir}
	}
	for _, n := range nodes {
		n.command = slices.Concat([]string{c.system.server.path(c.scratch)}, c.system.args(n, nodes), w.flags)
		if err := n.start(ctx, c.died); err != nil {
			return err
		}
		c.running = append(c.running, n)
	}
	return nil
}

// connect waits for a leader, and makes new clients for a load.
func (c *cluster) connect(ctx context.Context, l load) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if err := c.disconnect(); err != nil {
		return err
	}
	if err := await(ctx, func(ctx context.Context) (err error) {
		c.leader, err = c.system.findLeader(ctx, c.running)
		return err
	}); err != nil {
		return fmt.Errorf("waiting for a leader: %w", err)
	}
	for range cmp.Or(l.clients, c.system.clients(l.callers)) {
		s, err := c.system.connect(c.leader, c.follower())
		if err != nil {
			return err
		}
		c.stores = append(c.stores, s)
	}
	return nil
}

func (c *cluster) follower() *node {
	return c.running[(slices.Index(c.running, c.leader)+1)%len(c.running)]
}

func (c *cluster) disconnect() (err error) {
	for _, s := range c.stores {
		err = errors.Join(err, s.Close())
	}
	c.stores = nil
	return err
}

// preload writes the keys, and waits until the follower has them too.
func (c *cluster) preload(ctx context.Context) error {
	if err := c.connect(ctx, load{callers: 1}); err != nil {
		return err
	}
	step := min(batchKeys, keyID(max(1, batchBytes/c.data.valueBytes)))
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for first := keyID(0); first < c.data.keys && writing.Err() == nil; first += step {
		group.Go(func() error {
			return c.stores[0].putAll(writing, c.data.batch(first, int(min(step, c.data.keys-first))))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if c.data.keys > preloadedKeys {
		return nil // it has split, so no one node follows all of it
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	return await(ctx, func(ctx context.Context) error {
		_, err := c.stores[0].followerGet(ctx, (c.data.keys - 1).String())
		return err
	})
}

func (c *cluster) killLeader() {
	c.leader.kill()
	c.running = slices.DeleteFunc(c.running, func(n *node) bool { return n == c.leader })
}

// stop ends the servers and removes their data.
func (c *cluster) stop() error {
	err := c.disconnect()
	for _, n := range c.running {
		n.kill()
	}
	return errors.Join(err, os.RemoveAll(c.dataDir()))
}

// usage is what the running servers take, together.
type usage struct {
	cpuSeconds    float64
	residentBytes int
	// sentBytes is all that crosses loopback: between servers, and to and from clients.
	sentBytes uint64
}

func (c *cluster) usage() (total usage, err error) {
	for _, n := range c.running {
		proc, err := procfs.NewProc(n.pid)
		if err != nil {
			return usage{}, err
		}
		stat, err := proc.Stat()
		if err != nil {
			return usage{}, err
		}
		total.cpuSeconds += stat.CPUTime()
		total.residentBytes += stat.ResidentMemory()
	}
	self, err := procfs.Self()
	if err != nil {
		return usage{}, err
	}
	devices, err := self.NetDev()
	total.sentBytes = devices["lo"].TxBytes
	return total, err
}
