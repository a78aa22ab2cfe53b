package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
)

const (
	lockTTL = time.Second
	// There are more clients than locks, so that they queue.
	lockCount, lockClients = 3, 5

	lockGrant, fencedWrite, fencedRefusal = "lock", "fenced write", "fenced refusal"
)

var lockKinds = []string{lockGrant, fencedWrite, fencedRefusal}

// lockTraffic takes locks, writes under them, and goes on writing when they have gone. Its
// writes are a part of the keys' record.
type lockTraffic struct {
	*workers
	keys *traffic

	mu     sync.Mutex // guards grants
	grants []check.Grant
}

func (c *cluster) startLocks(keys *traffic) *lockTraffic {
	tr := &lockTraffic{workers: c.newWorkers(), keys: keys}
	for range lockClients {
		tr.repeat(tr.hold)
	}
	return tr
}

func (tr *lockTraffic) hold(rng *rand.Rand) error {
	tr.think(rng)
	ctx, cancel := context.WithTimeout(tr.t.Context(), attemptTimeout)
	defer cancel()
	start := now()
	lock, err := pick(rng, tr.nodes).client.Lock(ctx, fmt.Sprint("lock", rng.IntN(lockCount)), client.TTL(lockTTL), client.PageTimeout(lockTTL))
	if err != nil {
		return unless(err, client.ErrUnavailable, client.ErrUnknownOutcome, client.ErrConditionFailed)
	}
	grant := check.Grant{Fence: check.Fence(lock.Fence), Start: start, End: now(), Safe: start + lockTTL}
	tr.successes.add(lockGrant)
	err = tr.write(rng, grant.Fence)

	abandoned := rng.IntN(8) == 0
	if abandoned {
		cancel() // so Unlock only ends the renewals, as a holder's pause would
	} else {
		grant.Safe = min(grant.Safe, now())
	}
	failure := lock.Unlock(ctx)
	if failure == nil {
		grant.Released = now()
	}
	tr.mu.Lock()
	tr.grants = append(tr.grants, grant)
	tr.mu.Unlock()

	err = errors.Join(err, unless(failure, client.ErrUnavailable, client.ErrUnknownOutcome, client.ErrFenced), tr.write(rng, grant.Fence))
	// These race the expiry, and the next holder.
	for end := now() + 2*lockTTL; abandoned && err == nil && now() < end; {
		err = tr.write(rng, grant.Fence)
	}
	return err
}

func (tr *lockTraffic) write(rng *rand.Rand, fence check.Fence) error {
	tr.think(rng)
	op := check.Operation{Verb: check.Increment, ID: tr.keys.lastID.Add(1), Fence: fence}
	op.Key = fmt.Sprintf("%sfenced/%d/%s", trafficPrefix, op.ID/(liveKeys*operationsPerKey), fence.Lock)
	kv, timeout := tr.route(rng, pick(rng, tr.nodes))
	return tr.keys.perform(kv, timeout, op)
}

// finish stops the traffic, and adds its grants to h.
func (tr *lockTraffic) finish(h *check.History) {
	tr.stop()
	h.Grants = tr.grants
}
