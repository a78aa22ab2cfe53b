package gossip

import (
	"context"
	"fmt"
	"sync"

	"github.com/hashicorp/memberlist"
)

// Gossip is one node's part in its cluster's gossip. It is safe for concurrent
// use.
type Gossip struct {
	cfg       Config
	transport *transport
	roster    *roster
	list      *memberlist.Memberlist

	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
}

// Start binds the gossip address and returns. It finds peers in the background,
// so no seed need be up yet.
func Start(cfg Config) (*Gossip, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("gossip: %w", err)
	}
	cfg.setDefaults()
	t, err := newTransport(&cfg)
	if err != nil {
		return nil, fmt.Errorf("gossip: %w", err)
	}
	peers := newRoster(cfg.Self.ID)
	list, err := memberlist.Create(cfg.memberlist(t, peers))
	if err != nil {
		_ = t.Shutdown() // the first error is the one to report
		return nil, fmt.Errorf("gossip: %w", err)
	}

	ctx, stop := context.WithCancel(context.Background())
	g := &Gossip{cfg: cfg, transport: t, roster: peers, list: list, stop: stop}
	if cfg.Seeds != nil {
		g.workers.Go(func() { g.keepJoined(ctx) })
	}
	if cfg.OnChange != nil {
		g.workers.Go(func() { peers.notify(ctx, cfg.OnChange) })
	}
	return g, nil
}

// Addr returns the advertised gossip address, as ip:port.
func (g *Gossip) Addr() string { return g.transport.advertised.String() }

// Peers returns the other live nodes, in order of ID. Where several runs of one
// node still seem alive, it gives the latest.
func (g *Gossip) Peers() []Peer { return g.roster.peers() }

// Close tells the peers that this node is leaving, waiting a quarter of a second
// at most, and releases the address. It may be called more than once.
func (g *Gossip) Close() {
	g.closing.Do(func() {
		g.stop()
		if err := g.list.Leave(g.cfg.period / 2); err != nil {
			g.cfg.Logger.Debug("gossip: peers may not have heard that this node left", "error", err)
		}
		if err := g.list.Shutdown(); err != nil {
			g.cfg.Logger.Warn("gossip: cannot shut down cleanly", "error", err)
		}
		g.workers.Wait()
	})
}
