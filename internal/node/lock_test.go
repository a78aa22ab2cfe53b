package node_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func awaitWaiting(t *testing.T, kv *client.Client, n int) {
	nodetest.Eventually(t, fmt.Sprint(n, " wait for the lock"), func() bool {
		held := must(kv.Locks(deadline(t)))
		return len(held) == 1 && int(held[0].Waiting) == n
	})
}

func TestALockIsGrantedInOrderOfArrival(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	first := must(kv.Lock(ctx, "job"))
	_, err := kv.Lock(ctx, "job", client.MaxWait(0))
	wantError(t, err, client.ErrConditionFailed, "held by another")
	tokens := make([]uint64, 5)
	var waiters sync.WaitGroup
	for i := range tokens {
		waiters.Go(func() {
			lock := must(kv.Lock(ctx, "job"))
			tokens[i] = lock.Fence.Token
			check(lock.Unlock(ctx))
		})
		awaitWaiting(t, kv, i+1)
	}
	c.Stop(0)
	check(first.Unlock(ctx))
	if waiters.Wait(); !slices.Equal(tokens, []uint64{2, 3, 4, 5, 6}) || !errors.Is(context.Cause(first.Context()), context.Canceled) {
		t.Errorf("the tokens are %v", tokens)
	}

	forced := must(kv.Lock(ctx, "job", client.TTL(3*time.Second)))
	wantError(t, kv.ForceUnlock(ctx, first.Fence), client.ErrFenced, "token 1")
	check(kv.ForceUnlock(ctx, client.Fence{Lock: "job"}))
	<-forced.Context().Done()
	wantError(t, context.Cause(forced.Context()), client.ErrFenced, "token 7")
}

func TestNobodyIsGrantedOrKeepsALockPastItsLease(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 1)
	kv, api := through(t, c), kvpb.NewKVClient(stock(t, c.Addresses()[0]))
	claimant := func(ttlMs uint64) *kvpb.LockRequest {
		req := &kvpb.LockRequest{Name: "job", Id: []byte(rand.Text()[:16]), TtlMs: ttlMs}
		if must(api.Lock(ctx, req)).Token != 0 {
			t.Fatal("it was granted a lock that is held")
		}
		return req
	}
	x := must(kv.Lock(ctx, "job"))
	y, z := claimant(1000), claimant(4000)
	awaitWaiting(t, kv, 1) // y has stopped renewing
	check(x.Unlock(ctx))
	if must(api.Lock(ctx, y)).Token != 0 {
		t.Fatal("a waiter whose lease had run out was granted the lock")
	}
	z.TtlMs = 1000
	z.Token = must(api.Lock(ctx, z)).Token
	fence := client.Fenced(client.Fence{Lock: "job", Token: z.Token})
	must(kv.Put(ctx, "k", []byte("z"), fence))

	fourth := must(kv.Lock(ctx, "job"))
	_, renewErr := api.Lock(ctx, z)
	_, releaseErr := api.Unlock(ctx, &kvpb.UnlockRequest{Name: "job", Id: z.Id, Token: z.Token})
	wantCode(t, renewErr, kvpb.Error_FENCED, "token 2")
	wantCode(t, releaseErr, kvpb.Error_FENCED, "token 2")
	_, err := kv.Put(ctx, "k", nil, fence)
	wantError(t, err, client.ErrFenced, "token 2")
	must(kv.Put(ctx, "k", nil, client.Fenced(fourth.Fence)))
	check(fourth.Unlock(ctx))
}

func TestAFenceGuardsEveryKindOfWrite(t *testing.T) {
	t.Parallel()
	ctx, kv := deadline(t), through(t, nodetest.Start(t, 3))
	carve(t, kv, "m", "n2")
	start := must(kv.Import(ctx, []client.Version{{Key: "a", Value: []byte("1")}, {Key: "z", Value: []byte("1")}})).Timestamp
	both := []client.Version{{Key: "b"}, {Key: "y"}}
	type result = client.WriteResult
	writes := []struct {
		do   func(client.Option) (result, error)
		good func(result) bool
	}{
		{do: func(f client.Option) (result, error) {
			return kv.Put(ctx, "c", nil, f, client.IfAbsent(), client.TTL(time.Hour))
		}},
		{func(f client.Option) (result, error) { return kv.Increment(ctx, "z", 4, f) }, func(r result) bool { return r.Value == 5 }},
		{func(f client.Option) (result, error) { return kv.Delete(ctx, "a", f) }, func(r result) bool { return r.Deleted == 1 }},
		{do: func(f client.Option) (result, error) { return kv.Import(ctx, both, f) }},
		{do: func(f client.Option) (result, error) { return kv.WriteIf(ctx, nil, both, f) }},
		{do: func(f client.Option) (result, error) {
			return kv.Txn(ctx, func(tx *client.Tx) error { return tx.Put("d", nil) }, f)
		}},
		{do: func(f client.Option) (result, error) {
			return kv.Put(ctx, "e", nil, f, client.At(start-1), client.Backfill())
		}},
		{do: func(f client.Option) (result, error) {
			at := must(kv.Now(ctx)).Add(time.Second)
			r, err := kv.Put(ctx, "x", nil, f, client.At(at))
			if err == nil && must(kv.Get(ctx, "x")).Timestamp != at {
				t.Errorf("it did not land at %v", at)
			}
			return r, err
		}},
		{func(f client.Option) (result, error) { return kv.Revert(ctx, client.Span{}, start, f) }, func(r result) bool { return r.Value == 7 }},
		{func(f client.Option) (result, error) { return kv.DeleteSpan(ctx, client.Span{}, f) }, func(r result) bool { return r.Deleted == 3 }},
	}
	ended := must(kv.Lock(ctx, "job"))
	check(ended.Unlock(ctx))
	held := must(kv.Lock(ctx, "job"))
	defer func() { check(held.Unlock(ctx)) }()
	for i, w := range writes {
		before := countVersions(t, kv, client.Span{})
		if _, err := w.do(client.Fenced(ended.Fence)); !errors.Is(err, client.ErrFenced) || countVersions(t, kv, client.Span{}) != before {
			t.Errorf("write %d under a grant that has ended: %v", i, err)
		}
		if r, err := w.do(client.Fenced(held.Fence)); err != nil || w.good != nil && !w.good(r) || countVersions(t, kv, client.Span{}) == before {
			t.Errorf("write %d under the grant that is held: %+v, %v", i, r, err)
		}
	}
	must(kv.Put(ctx, "k", nil))
	if r := must(kv.DeleteSpan(ctx, client.Span{Start: "k", End: "k"}, client.Fenced(held.Fence))); r.Deleted != 0 {
		t.Error("an empty span had a key")
	}
	verify(t, kv)
}
