// Package load is the traffic that both the simulation and the tests of real processes run:
// a [Timeline] of deletes, expiries, backfills, reverts and collection, and [Locks]. It records
// what it is told, for package check to judge. The suite owns the goroutines and the faults.
package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
)

const (
	// HastyTimeout is shorter than a failover, so some outcomes stay unknown, and new
	// calls keep reaching a node that is paused or cut off.
	HastyTimeout = 500 * time.Millisecond
	// attemptTimeout outlasts a failover, and patience any fault.
	attemptTimeout, patience = 5 * time.Second, time.Minute

	maxOffset = cluster.DefaultMaxOffset
)

// Site is the cluster that traffic runs on. Its functions must be safe for concurrent use.
type Site struct {
	// Client reaches every node, and Door returns a client of a random one alone.
	Client *client.Client
	Door   func(*rand.Rand) *client.Client

	// Now is the test's own clock.
	Now func() time.Duration
	// Wall is a time of day that no right clock is behind.
	Wall func() time.Time
	// Wild says that a node may serve with its clock further behind than the max offset.
	Wild bool

	// ThinkTime is the longest pause between a worker's calls.
	ThinkTime time.Duration
	// Count is told the kind of each success.
	Count func(kind string)
}

// Step is what a worker repeats. It returns only the errors that no fault excuses.
type Step func(context.Context, *rand.Rand) error

// Route returns a way to make a call: in haste through door, or patiently through any node.
func (s Site) Route(rng *rand.Rand, door *client.Client) (*client.Client, time.Duration) {
	if rng.IntN(2) == 0 {
		return door, HastyTimeout
	}
	return s.Client, patience
}

// Think keeps a worker from taking the cores from the nodes.
func (s Site) Think(rng *rand.Rand) { time.Sleep(UpTo(rng, s.ThinkTime)) }

// wallTime is the time of day, shifted.
func (s Site) wallTime(shift time.Duration) hlc.Timestamp { return hlc.FromTime(s.Wall().Add(shift)) }

// UpTo returns a random duration.
func UpTo(rng *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(longest) + 1))
}

// Unless returns err, or nil if it is one of those that faults excuse.
func Unless(err error, excused ...error) error {
	if slices.ContainsFunc(excused, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}

// TooFarAhead reports whether a timestamp was refused for being ahead of a node's clock.
func TooFarAhead(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && errors.Is(e, client.ErrTimestampRefused) && e.Oldest == 0
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// freshSession keeps a call from carrying a token, which would hide a stale read.
func freshSession() client.Option { return client.WithSession(client.NewSession()) }
