package node_test

import (
	"math/rand/v2"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestTokensGoOnRisingAfterAFreeLockIsCollectedAndItsLeaderCrashes(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	wantToken := func(want uint64) {
		t.Helper()
		lock := must(kv.Lock(ctx, "job"))
		if check(lock.Unlock(ctx)); lock.Fence.Token != want {
			t.Fatalf("the token is %d, want %d", lock.Fence.Token, want)
		}
	}
	wantToken(1)
	wantToken(2)
	// No user has written, so all garbage is the system range's.
	leader := -1
	nodetest.Eventually(t, "the lock's old records are collected", func() bool {
		leader = (leader + 1) % 3
		for _, r := range c.Node(leader).Replicas() {
			if freed, _, err := r.Collect(ctx, must(kv.Now(ctx))); err == nil && freed > 0 {
				return true
			}
		}
		return false
	})
	c.Crash(rand.New(rand.NewPCG(5, 5)), leader)
	wantToken(3)
}
