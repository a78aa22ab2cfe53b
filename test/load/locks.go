package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
)

const (
	lockTTL = time.Second
	// There are more clients than locks, so that they queue.
	lockCount, lockClients = 3, 5

	lockGrant, fencedRefusal = "lock", "fenced refusal"
	// FencedWrite is the success that takes both a grant and a write under it.
	FencedWrite = "fenced write"
)

// LockKinds are the successes of [Locks].
var LockKinds = []string{lockGrant, FencedWrite, fencedRefusal}

// FencedIncrement increments a key that only the fence's lock guards, and adds that to the
// suite's operations. It returns only the errors that no fault excuses.
type FencedIncrement func(kv *client.Client, timeout time.Duration, fence check.Fence) error

// Locks takes locks, writes under them, and goes on writing when they have gone.
type Locks struct {
	Site
	increment FencedIncrement

	mu     sync.Mutex // guards grants
	grants []check.Grant
}

// NewLocks returns traffic that has yet to take a step.
func NewLocks(site Site, increment FencedIncrement) *Locks {
	return &Locks{Site: site, increment: increment}
}

// Steps returns one for each worker.
func (tr *Locks) Steps() []Step { return slices.Repeat([]Step{tr.hold}, lockClients) }

func (tr *Locks) hold(ctx context.Context, rng *rand.Rand) error {
	tr.Think(rng)
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	start := tr.Now()
	lock, err := tr.Door(rng).Lock(ctx, fmt.Sprint("lock", rng.IntN(lockCount)), client.TTL(lockTTL), client.PageTimeout(lockTTL))
	if err != nil {
		return Unless(err, client.ErrUnavailable, client.ErrUnknownOutcome, client.ErrConditionFailed)
	}
	grant := check.Grant{Fence: check.Fence(lock.Fence), Start: start, End: tr.Now(), Safe: start + lockTTL}
	tr.Count(lockGrant)
	err = tr.write(rng, grant.Fence)

	abandoned := rng.IntN(8) == 0
	if abandoned {
		cancel() // so Unlock only ends the renewals, as a holder's pause would
	} else {
		grant.Safe = min(grant.Safe, tr.Now())
	}
	failure := lock.Unlock(ctx)
	if failure == nil {
		grant.Released = tr.Now()
	}
	tr.mu.Lock()
	tr.grants = append(tr.grants, grant)
	tr.mu.Unlock()

	err = errors.Join(err, Unless(failure, client.ErrUnavailable, client.ErrUnknownOutcome, client.ErrFenced), tr.write(rng, grant.Fence))
	// These race the expiry, and the next holder.
	for end := tr.Now() + 2*lockTTL; abandoned && err == nil && tr.Now() < end; {
		err = tr.write(rng, grant.Fence)
	}
	return err
}

func (tr *Locks) write(rng *rand.Rand, fence check.Fence) error {
	tr.Think(rng)
	kv, timeout := tr.Route(rng, tr.Door(rng))
	return tr.increment(kv, timeout, fence)
}

// Grants returns the record. No step may be under way.
func (tr *Locks) Grants() []check.Grant { return tr.grants }
