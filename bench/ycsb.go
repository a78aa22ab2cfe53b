package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// The core mixes of the Yahoo! Cloud Serving Benchmark (Cooper and others, 2010), on our
// keys and values.

// skew is the exponent of the Zipfian choice. The standard library's must be above 1.
const skew = 0.99

// popularity holds the running sum of the weights of the ranks.
var popularity = sync.OnceValue(func() []float64 {
	sums, sum := make([]float64, preloadedKeys), 0.0
	for i := range sums {
		sum += math.Pow(float64(i+1), -skew)
		sums[i] = sum
	}
	return sums
})

func zipfianRank() int {
	sums := popularity()
	rank, _ := slices.BinarySearch(sums, rand.Float64()*sums[len(sums)-1])
	return rank
}

// popularKey scatters the ranks over the keys, by a prime.
func popularKey() keyID { return keyID(zipfianRank() * 38_609 % preloadedKeys) }

// ycsb returns a mix that does the usual operation with some probability.
func ycsb(name string, probability float64, usual, other operation) workload {
	return workload{name: "ycsb-" + name, ratio: byRate, load: load{callers: 64, op: func(ctx context.Context, c *caller) error {
		if rand.Float64() < probability {
			return usual(ctx, c)
		}
		return other(ctx, c)
	}}}
}

func readPopular(ctx context.Context, c *caller) error { return c.read(ctx, store.get, popularKey()) }

func writePopular(ctx context.Context, c *caller) error { return c.write(ctx, popularKey()) }

// modifyPopular is two calls, and no transaction.
func modifyPopular(ctx context.Context, c *caller) error {
	key := popularKey()
	if err := c.read(ctx, store.get, key); err != nil {
		return err
	}
	return c.write(ctx, key)
}

func scanPopular(ctx context.Context, c *caller) error {
	first := popularKey()
	return c.scan(ctx, first, min(1+rand.N[keyID](scanKeys), preloadedKeys-first))
}

func insert(ctx context.Context, c *caller) error {
	key := preloadedKeys + keyID(c.turn())
	c.inserted = append(c.inserted, key)
	return c.write(ctx, key)
}

// readLatest favours the newest keys that the caller knows to exist: its own.
func readLatest(ctx context.Context, c *caller) error {
	age := zipfianRank()
	if n := len(c.inserted); age < n {
		return c.read(ctx, store.get, c.inserted[n-1-age])
	}
	return c.read(ctx, store.get, keyID(preloadedKeys-1-age+len(c.inserted)))
}
