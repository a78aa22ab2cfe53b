package gossip

import (
	"context"
	"net"
	"sync"
	"time"
)

// keepJoined joins the seeds again and again. Memberlist forgets dead nodes, so
// the sides of a long partition would otherwise never speak again.
func (g *Gossip) keepJoined(ctx context.Context) {
	ticker := time.NewTicker(4 * g.cfg.period)
	defer ticker.Stop()
	for {
		g.joinMissing(ctx)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// joinMissing tries the seeds in parallel, so that a silent one delays no other.
func (g *Gossip) joinMissing(ctx context.Context) {
	live := map[string]bool{g.Addr(): true}
	for _, p := range g.Peers() {
		live[p.GossipAddress] = true
	}
	var joins sync.WaitGroup
	for _, seed := range g.cfg.Seeds() {
		joins.Go(func() {
			addrs, err := lookUp(ctx, seed)
			if err != nil {
				g.cfg.Logger.Debug("gossip: cannot resolve a seed", "seed", seed, "error", err)
			}
			for _, addr := range addrs {
				if !live[addr] {
					// Memberlist logs a failure, and the next round tries again.
					joins.Go(func() { _, _ = g.list.Join([]string{addr}) })
				}
			}
		})
	}
	joins.Wait()
}

// lookUp returns every ip:port that seed stands for at present.
func lookUp(ctx context.Context, seed string) ([]string, error) {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	addrs, err := net.DefaultResolver.LookupHost(ctx, host)
	for i, ip := range addrs {
		addrs[i] = net.JoinHostPort(ip, port)
	}
	return addrs, err
}
