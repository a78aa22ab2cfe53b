package sim

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

const grpcPort = 7400

// Cluster is nodes on simulated machines. It must be made inside a bubble, and its
// methods are for the test's own goroutine. Of those that it inherits, Crash and
// StallDisk need real time: use Kill and [Disk.Stall].
type Cluster struct {
	*nodetest.Cluster
	Network  *Network
	Machines []*Machine // by the node's index

	t       testing.TB
	clients byte
}

// Machine is what one node runs on.
type Machine struct {
	IP    netip.Addr
	Clock *Clock
	// These are new at each start.
	Disk *Disk
	host *Host
	log  *slog.LevelVar
}

// NewCluster returns a cluster with no nodes yet, which ends with the test. Each
// edit may change a node's configuration.
func NewCluster(t testing.TB, seed uint64, edits ...func(i int, cfg *node.Config)) *Cluster {
	c := &Cluster{Cluster: nodetest.New(t, edits...), Network: NewNetwork(seed), t: t}
	c.BeforeStart = c.boot
	return c
}

func (c *Cluster) boot(i int, cfg *node.Config) {
	if i == len(c.Machines) {
		c.Machines = append(c.Machines, &Machine{IP: netip.AddrFrom4([4]byte{127, 0, 1, byte(i + 1)}), Clock: NewClock()})
	}
	m := c.Machines[i]
	m.Disk, m.host, m.log = new(Disk), c.Network.Host(m.IP), new(slog.LevelVar)
	cfg.Listen, cfg.GossipListen, cfg.HTTPListen = netip.AddrPortFrom(m.IP, grpcPort).String(), "", ""
	cfg.Network, cfg.Source, cfg.AllowFaults = m.host, m.Clock, false
	cfg.FS = errorfs.Wrap(cfg.FS, errorfs.InjectorFunc(m.Disk.inject))
	cfg.Logger = slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: m.log})).With("node", cfg.Name)
}

// Kill crashes some nodes at one moment. Each keeps what it had synced, and a random
// part of the rest. After a power cut their peers hear silence, and otherwise resets.
func (c *Cluster) Kill(random *rand.Rand, powerCut bool, nodes ...int) {
	// First, so that what they sync after their disks are copied reaches nobody.
	for _, i := range nodes {
		c.Machines[i].host.Unplug(powerCut)
		c.Machines[i].log.Set(slog.LevelError + 1)
	}
	for _, i := range nodes {
		c.Abandon(random, i)
	}
}

// Pause stops a machine, as far as it or anyone else can tell: it hears nothing, says
// nothing and sees no time pass. Its goroutines do run on, since stopping one that holds
// a mutex would stop the bubble's clock. For asleep, see [Clock.Thaw].
func (c *Cluster) Pause(i int, asleep bool) (resume func()) {
	m := c.Machines[i]
	c.Network.SetPaused(m.IP, true)
	m.Clock.Freeze()
	return func() {
		m.Clock.Thaw(asleep)
		c.Network.SetPaused(m.IP, false)
	}
}

// Client returns a client on a machine of its own, and that machine's address.
func (c *Cluster) Client(cfg client.Config) (*client.Client, netip.Addr) {
	c.t.Helper()
	c.clients++
	ip := netip.AddrFrom4([4]byte{127, 0, 2, c.clients})
	cfg.Dial = c.Network.Host(ip).Dial
	kv, err := client.New(cfg)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		if err := kv.Close(); err != nil {
			c.t.Error(err)
		}
	})
	return kv, ip
}
