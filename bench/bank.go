package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
)

// bank is the first accounts of the preloaded keys. A value's version number is its
// balance, which begins at 0 and may wrap.
type bank struct{ accounts keyID }

func (b bank) workload(name string, ranges int) workload {
	return workload{name: name, load: load{callers: 64, op: b.transfer}, ratio: byRate, splits: evenly(b.accounts, ranges), audit: b.audit}
}

func (b bank) transfer(ctx context.Context, c *caller) error {
	from := rand.N(b.accounts)
	return c.store.transfer(ctx, from, (from+1+rand.N(b.accounts-1))%b.accounts)
}

// move returns two accounts' values after a transfer.
func move(from, to keyID, a, b []byte) (debited, credited []byte, _ error) {
	x, errA := standard.check(from, a)
	y, errB := standard.check(to, b)
	return standard.newValue().fill(from, x-1), standard.newValue().fill(to, y+1), errors.Join(errA, errB)
}

func (b bank) audit(ctx context.Context, c *cluster) error {
	var next keyID
	var total uint64
	err := c.stores[0].scan(ctx, next.String(), b.accounts.String(), int(b.accounts), func(v []byte) error {
		balance, err := standard.check(next, v)
		next, total = next+1, total+balance
		return err
	})
	if err == nil && (next != b.accounts || total != 0) {
		return fmt.Errorf("%d accounts are out by %d", next, int64(total))
	}
	return err
}

// evenly returns the keys that cut the first n into ranges.
func evenly(n keyID, ranges int) (keys []string) {
	for i := 1; i < ranges; i++ {
		keys = append(keys, keyID(int(n)*i/ranges).String())
	}
	return keys
}
