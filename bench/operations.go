package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
)

const (
	scanKeys = 100
	// attemptTimeout is short because etcd leaves a write that it passed to a dead
	// leader waiting for seconds, long after there is a new one.
	attemptTimeout = 50 * time.Millisecond
)

// operation is what a caller repeats. A wrong answer is an error.
type operation func(context.Context, *caller) error

func puts(put func(store, context.Context, string, []byte) error) operation {
	return func(ctx context.Context, c *caller) error {
		key := c.data.randomKey()
		return put(c.store, ctx, key.String(), c.value.fill(key, 0))
	}
}

type getter func(store, context.Context, string) ([]byte, error)

func gets(get getter) operation {
	return func(ctx context.Context, c *caller) error { return c.read(ctx, get, c.data.randomKey()) }
}

func (c *caller) read(ctx context.Context, get getter, key keyID) error {
	v, err := get(c.store, ctx, key.String())
	if err == nil {
		_, err = c.data.check(key, v)
	}
	return err
}

func (c *caller) write(ctx context.Context, key keyID) error {
	return c.store.put(ctx, key.String(), c.value.fill(key, 0))
}

func scan(ctx context.Context, c *caller) error {
	return c.scan(ctx, rand.N(c.data.keys-scanKeys+1), scanKeys)
}

// scan needs no look at the keys: each value's checksum says whose it is.
func (c *caller) scan(ctx context.Context, first, keys keyID) error {
	next, end := first, first+keys
	err := c.store.scan(ctx, first.String(), end.String(), int(keys), func(v []byte) error {
		_, err := c.data.check(next, v)
		next++
		return err
	})
	if err == nil && next != end {
		return fmt.Errorf("a scan from %v gave %d keys, not %d", first, next-first, keys)
	}
	return err
}

// loadNewKeys appends to the key space, as an import of a sorted file does.
func loadNewKeys(ctx context.Context, c *caller) error {
	first := preloadedKeys + keyID(c.turn()*batchKeys)
	return c.store.putAll(ctx, c.data.batch(first, batchKeys))
}

// insistentPut tries until it succeeds, so the longest one spans an outage.
func insistentPut(ctx context.Context, c *caller) error {
	put := puts(store.followerPut)
	return retry(ctx, time.Millisecond, attemptTimeout, func(ctx context.Context) error { return put(ctx, c) })
}

// visitRanges reads from the leaders of a thousand ranges, so the longest one lasts
// until all have a leader again.
func visitRanges(ctx context.Context, c *caller) error {
	_, err := c.store.(*tidemarkStore).follower.GetMany(ctx, thousand)
	return err
}

// idleSecond does nothing, so the CPU time of one is what the servers use in a second.
func idleSecond(ctx context.Context, _ *caller) error { return rpc.Sleep(ctx, time.Second) }
