package client_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestFailoverCountsEachWriteOnce(t *testing.T) {
	addresses := nodetest.Start(t, 3).Addresses()
	first := newProxy(t, addresses[0])
	c, ctx := connect(t, closedAddress(t), first.address, addresses[1]), patient(t)
	const writers, each = 40, 20
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for range each {
				result, err := c.Increment(ctx, "n", 1)
				if err != nil {
					t.Error(err)
				}
				if result.Value == writers*each/2 {
					first.down.Store(true)
				}
			}
		})
	}
	wg.Wait()
	if got := must(c.Increment(ctx, "n", 0))(t).Value; got != writers*each {
		t.Errorf("n = %d; want %d", got, writers*each)
	}
}

func TestWritesOutlastTheLeader(t *testing.T) {
	cluster := nodetest.Start(t, 3)
	c, ctx := open(t, client.Config{Endpoints: cluster.Addresses()[1:2]}), patient(t)
	for range 10 {
		must(c.Increment(ctx, "n", 1))(t)
	}
	cluster.Crash(rand.New(rand.NewPCG(1, 2)), 0)
	if got := must(c.Increment(ctx, "n", 1))(t).Value; got != 11 {
		t.Errorf("n = %d; want 11", got)
	}
}

func TestLostReplyIsNotCountedTwice(t *testing.T) {
	address := nodetest.Start(t, 1).Addresses()[0]
	p := newProxy(t, address)
	c, witness, ctx := connect(t, p.address, address), connect(t, address), patient(t)
	must(c.Increment(ctx, "n", 1))(t)

	p.deaf.Store(true)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		if result, err := c.Increment(ctx, "n", 1); err != nil || result.Value != 2 {
			t.Errorf("the resent increment gave %d, %v; want its first result, 2", result.Value, err)
		}
	})
	nodetest.Eventually(t, "the increment lands", func() bool { return string(must(witness.Get(ctx, "n"))(t).Value) == "2" })
	wg.Wait()
	if got := must(witness.Get(ctx, "n"))(t).Value; string(got) != "2" {
		t.Errorf("n = %s; want 2", got)
	}
}

func TestEndpointOfAnotherCluster(t *testing.T) {
	ours, theirs := nodetest.Start(t, 1).Addresses()[0], nodetest.Start(t, 1).Addresses()[0]
	first, last := newProxy(t, ours), newProxy(t, ours)
	c, ctx := connect(t, first.address, theirs, last.address), patient(t)
	must(c.Put(ctx, "k", nil))(t)

	first.down.Store(true)
	must(c.Put(ctx, "k", nil))(t)
	last.down.Store(true)
	// With no token in the call, only the connection's check stands in the way.
	_, err := c.Get(within(t, 500*time.Millisecond), "k", client.WithSession(client.NewSession()))
	wantError(t, err, client.ErrWrongCluster, client.ErrUnavailable)
	wantError(t, failure(connect(t, theirs).Get(ctx, "k")), client.ErrNotFound)
}

func TestGoesStraightToTheLeader(t *testing.T) {
	addresses := nodetest.Start(t, 3).Addresses() // the first leads
	must(connect(t, addresses[0]).Put(patient(t), "k", nil))(t)
	p := newProxy(t, addresses[1])
	direct, confined := open(t, client.Config{Endpoints: []string{p.address}}), connect(t, p.address)
	must(direct.Get(patient(t), "k"))(t)
	must(confined.Get(patient(t), "k"))(t)

	p.down.Store(true)
	must(direct.Put(patient(t), "k", nil))(t)
	wantError(t, failure(confined.Get(within(t, 300*time.Millisecond), "k")), client.ErrUnavailable)
}

func TestStaleReadsUseTheNearestWorkingEndpoint(t *testing.T) {
	addresses := nodetest.Start(t, 3).Addresses() // the first leads
	near := newProxy(t, addresses[1])
	c, ctx := open(t, client.Config{Endpoints: []string{near.address, addresses[2]}}), patient(t)
	servedBy := func(name string) func() bool {
		return func() bool { return must(c.Get(ctx, "k", client.MaxStaleness(time.Hour)))(t).Read.Node == name }
	}
	must(c.Put(ctx, "k", nil))(t)
	nodetest.Eventually(t, "the nearest serves", servedBy("n2"))
	near.down.Store(true)
	nodetest.Eventually(t, "the next serves", servedBy("n3"))
	near.down.Store(false)
	nodetest.Eventually(t, "the nearest serves again", servedBy("n2"))

	// Of the endpoints, only a leader has a current read's data itself.
	_, err := c.Get(ctx, "k", client.LocalOnly())
	if !errors.Is(err, client.ErrUnavailable) || ctx.Err() != nil {
		t.Errorf("error = %v; want ErrUnavailable before the deadline", err)
	}
	must(connect(t, addresses[1], addresses[0]).Get(ctx, "k", client.LocalOnly()))(t)
}

func TestWriteToANodeOutOfServiceSaysWhy(t *testing.T) {
	addresses := nodetest.Start(t, 3).Addresses() // the first leads
	admin := connect(t, addresses[1])
	if err := admin.SetClockSkew(patient(t), time.Hour); err != nil {
		t.Fatal(err)
	}
	nodetest.Eventually(t, "the node leaves service", func() bool { return failure(admin.Now(within(t, 200*time.Millisecond))) != nil })
	_, err := connect(t, addresses[1]).Put(within(t, 300*time.Millisecond), "k", nil)
	if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "clock") {
		t.Errorf("error = %v; want ErrUnavailable, for the sake of the clock", err)
	}
}
