package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"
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
	running []*node
	leader  *node
	stores  []store
}

func (c *cluster) dataDir() string { return filepath.Join(c.scratch, "data") }

// start launches the servers, and tells died if one of them exits by itself.
func (c *cluster) start(ctx context.Context, died func(error)) error {
	port, err := freePorts(clusterSize * portsPerNode)
	if err != nil {
		return err
	}
	nodes := make([]*node, clusterSize)
	for i := range nodes {
		name := fmt.Sprint("n", i+1)
		nodes[i] = &node{name: name, dir: filepath.Join(c.dataDir(), name), firstPort: port + i*portsPerNode}
	}
	for _, n := range nodes {
		if err := n.start(ctx, c.system.binary(c.scratch), c.system.args(n, nodes), died); err != nil {
			return err
		}
		c.running = append(c.running, n)
	}
	return nil
}

// connect waits for a leader, and makes new clients for that many callers.
func (c *cluster) connect(ctx context.Context, callers int) error {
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
	follower := c.running[(slices.Index(c.running, c.leader)+1)%clusterSize]
	for range c.system.clients(callers) {
		s, err := c.system.connect(c.leader, follower)
		if err != nil {
			return err
		}
		c.stores = append(c.stores, s)
	}
	return nil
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
	if err := c.connect(ctx, 1); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	for first := 0; first < preloadedKeys; first += batchKeys {
		if err := c.stores[0].putAll(ctx, newBatch(keyID(first), min(batchKeys, preloadedKeys-first))); err != nil {
			return err
		}
	}
	return await(ctx, func(ctx context.Context) error {
		_, err := c.stores[0].followerGet(ctx, keyID(preloadedKeys-1).String())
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
	return total, nil
}
