package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc"
)

const (
	// pollInterval is the resolution of a staleness measurement.
	pollInterval = time.Millisecond
	// longestLull bounds a random wait before each write. Without it, writes would
	// fall into step with whatever makes them visible.
	longestLull = 100 * time.Millisecond
)

// probe watches, on a follower, a key that only its caller writes.
type probe struct {
	*caller
	clients *tidemarkStore
	key     keyID
	version uint64    // of the probe's write, once it is made
	acked   time.Time // when that was acknowledged
}

func newProbe(c *caller) probe {
	return probe{caller: c, clients: c.store.(*tidemarkStore), key: preloadedKeys + keyID(c.id)}
}

// publish puts a new version through the leader, and times the operation from then on.
func (p *probe) publish(ctx context.Context) (token string, err error) {
	p.version = uint64(p.turn()) + 1
	done, err := p.clients.leader.Put(ctx, p.key.String(), p.value.fill(p.key, p.version))
	p.acked = time.Now()
	p.began = p.acked
	return done.Token, err
}

// poll reads once, and reports whether the probe's write, if any, is visible.
func (p *probe) poll(ctx context.Context) (visible bool, err error) {
	began := time.Now()
	item, err := p.clients.readLocal(ctx, p.key.String())
	var seen uint64
	switch {
	case err == nil:
		seen, err = p.data.check(p.key, item.Value)
	case errors.Is(err, client.ErrNotFound):
		err = nil
	}
	if err != nil {
		return false, err
	}
	p.reported = append(p.reported, item.Read.Staleness)
	return seen >= p.version, p.checkStaleness(seen, began, item.Read.Staleness)
}

// checkStaleness fails if a read missed a write that is older than it claimed to be.
func (p *probe) checkStaleness(seen uint64, began time.Time, reported time.Duration) error {
	if age := began.Sub(p.acked); seen < p.version && age > reported {
		return fmt.Errorf("a read reported a staleness of %v, yet missed a write acknowledged %v before it began", reported, age)
	}
	return nil
}

// probeStaleness times a write from its acknowledgement until a follower shows it
// to a client that has no token for it.
func probeStaleness(ctx context.Context, c *caller) error {
	p := newProbe(c)
	// Reading through the lull samples what followers report between writes too.
	for end := time.Now().Add(rand.N(longestLull)); time.Now().Before(end); {
		if _, err := p.poll(ctx); err != nil {
			return err
		}
		if err := rpc.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	if _, err := p.publish(ctx); err != nil {
		return err
	}
	for {
		if visible, err := p.poll(ctx); visible || err != nil {
			return err
		}
		if err := rpc.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// tokenGet times the read of a new write on a follower, with that write's token.
func tokenGet(ctx context.Context, c *caller) error {
	p := newProbe(c)
	token, err := p.publish(ctx)
	if err != nil {
		return err
	}
	if err := p.clients.follower.Session().Merge(token); err != nil {
		return err
	}
	item, err := p.clients.readLocal(ctx, p.key.String())
	if err != nil {
		return err
	}
	seen, err := p.data.check(p.key, item.Value)
	if err == nil && seen != p.version {
		return fmt.Errorf("a read with the token of version %d saw version %d", p.version, seen)
	}
	return err
}
