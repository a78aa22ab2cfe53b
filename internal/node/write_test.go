package node_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/gateway"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestAWriteAheadLandsExactlyAtItsTimeAndNoReadSeesThePastChange(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3, func(i int, cfg *node.Config) {
		cfg.MaxOffset, cfg.ClockSkew = 2*time.Second, time.Duration(i)*150*time.Millisecond
	})
	lead(t, c, 0)
	kv, reader := through(t, c, 1), through(t, c, 2)
	must(kv.Put(ctx, "k", []byte("before")))
	at := must(kv.Now(ctx)).Add(3 * time.Second)

	var before, after atomic.Int64
	stop := background(t, 2, func(worker int) {
		options := []client.ReadOption{alone()}
		if worker == 1 {
			options = append(options, client.MaxStaleness(time.Hour))
		}
		item, err := reader.Get(ctx, "k", options...)
		switch value := string(item.Value); {
		case errors.Is(err, client.ErrNotFound) && worker == 1: // from before the first put
		case err == nil && item.Read.Timestamp < at && value == "before":
			before.Add(1)
		case err == nil && item.Read.Timestamp >= at && value == "timed":
			after.Add(1)
		default:
			t.Errorf("a read at %v got %q, %v; the write is at %v", item.Read.Timestamp, value, err, at)
		}
		time.Sleep(100 * time.Microsecond) // leaves the other tests some processor
	})
	landed := make(chan hlc.Timestamp)
	for _, key := range []string{"k", "twin"} {
		go func() { landed <- must(kv.Put(ctx, key, []byte("timed"), client.At(at))).Timestamp }()
	}
	// The next leader holds it just as well.
	nodetest.Eventually(t, "the leader holds the writes", func() bool { return at.Sub(must(kv.Now(ctx))) < 2300*time.Millisecond })
	lead(t, c, 1)
	if a, b := <-landed, <-landed; a != at || b != at {
		t.Errorf("the writes landed at %v and %v, not %v", a, b, at)
	}
	nodetest.Eventually(t, "reads lie on both sides", func() bool { return t.Failed() || before.Load() > 0 && after.Load() > 10 })
	stop()
	wantValue(t, kv, "k", "before", client.At(at-1))
	wantValue(t, kv, "twin", "timed", client.At(at))

	_, err := kv.Put(ctx, "k", nil, client.At(at.Add(time.Hour)))
	wantError(t, err, client.ErrTimestampRefused, "at most 1m0s ahead")
}

func TestOnlyABackfillChangesThePast(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	kv := through(t, nodetest.Start(t, 1))
	now := must(kv.Put(ctx, "k", []byte("current"))).Timestamp
	past := now.Add(-time.Hour)

	_, err := kv.Put(ctx, "k", []byte("old"), client.At(past))
	wantError(t, err, client.ErrTimestampRefused, "in the past")
	for range 2 { // the same version again changes nothing
		if ts := must(kv.Put(ctx, "k", []byte("old"), client.At(past), client.Backfill())).Timestamp; ts != past {
			t.Fatalf("the backfill landed at %v, not %v", ts, past)
		}
	}
	must(kv.Put(ctx, "named", nil, client.At(past), client.Backfill(), client.RequestID("id")))
	_, err = kv.Put(ctx, "named", nil, client.At(past+1), client.Backfill(), client.RequestID("id"))
	wantError(t, err, client.ErrInvalid, "different request")
	_, err = kv.Put(ctx, "k", []byte("other"), client.At(past), client.Backfill())
	wantError(t, err, client.ErrConditionFailed, "never replaced")
	_, err = kv.Put(ctx, "k", nil, client.At(now.Add(-25*time.Hour)), client.Backfill())
	wantError(t, err, client.ErrTimestampRefused, "retention")

	wantValue(t, kv, "k", "old", client.At(past))
	wantValue(t, kv, "k", "current")
	var history []client.Version
	for v, err := range kv.History(ctx, client.Key("k")) {
		check(err)
		history = append(history, v)
	}
	if len(history) != 2 || history[0].BackfilledAt != 0 || history[1].Timestamp != past || history[1].BackfilledAt <= now {
		t.Fatalf("history is %+v", history)
	}
}

func TestABackfillIsOnEveryHealthyReplicaWhenItReturns(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	lead(t, c, 0)
	follower := through(t, c, 2)
	past := must(follower.Put(ctx, "k", nil)).Timestamp
	countOn(t, follower, client.Key("k"), past)
	// Its own answer comes back with the commit, but it has yet to sync and apply.
	for i := range hlc.Timestamp(100) {
		began := time.Now()
		must(follower.Put(ctx, "k", []byte("backfilled"), client.At(past-100+i), client.Backfill()))
		waited := time.Since(began)
		item, err := follower.Get(ctx, "k", client.At(past-100+i), client.LocalOnly())
		if item.Timestamp != past-100+i && waited < 100*time.Millisecond {
			t.Fatalf("backfill %d returned after %v, and a read then found %v, %v", i, waited, item.Timestamp, err)
		}
	}
}

func TestAResentWriteGetsItsFirstResultWhateverHappensInBetween(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	var snapshots atomic.Int64
	c := nodetest.Start(t, 3, smallLog, watchLog("installed a snapshot", &snapshots))
	all := through(t, c)
	c.Stop(2) // it will learn the result from a snapshot alone

	ticket := &kvpb.Ticket{Client: bytes.Repeat([]byte{7}, 16), Lane: 3, Sequence: 1, Deadline: uint64(must(all.Now(ctx)).Add(5 * time.Minute))}
	send := func(i int, ticket *kvpb.Ticket) (resp *kvpb.WriteResponse, err error) {
		nodetest.Eventually(t, "the node answers", func() bool {
			resp, err = kvpb.NewKVClient(stock(t, c.Addresses()[i])).Increment(ctx, &kvpb.IncrementRequest{Key: []byte("n"), Delta: 1, Options: &kvpb.WriteOptions{Ticket: ticket}})
			return err == nil || kvpb.AsError(err).Recorded
		})
		return resp, err
	}
	first, named := must(send(0, ticket)), must(all.Increment(ctx, "named", 1, client.RequestID("once")))
	resend := func(after string, i int) {
		t.Helper()
		if again := must(send(i, ticket)); again.Value != 1 || again.Timestamp != first.Timestamp {
			t.Fatalf("after %s the resend got %v, and the first %v", after, again, first)
		}
		if again := must(all.Increment(ctx, "named", 1, client.RequestID("once"))); again.Value != 1 || again.Timestamp != named.Timestamp {
			t.Fatalf("after %s the request ID got %+v, and at first %+v", after, again, named)
		}
	}
	lead(t, c, 1)
	resend("a transfer", 0)
	outrunLog(t, c, &snapshots, func() { c.Stop(2) }, func() { c.Restart(2) })
	lead(t, c, 2)
	resend("a snapshot", 2)
	c.Crash(rand.New(rand.NewPCG(1, 1)), 0, 1, 2)
	for i := range 3 {
		c.Restart(i)
	}
	resend("a power cut", 1)

	_, err := all.Increment(ctx, "named", 2, client.RequestID("once"))
	wantError(t, err, client.ErrInvalid, "different request")
	_, err = send(0, &kvpb.Ticket{Client: ticket.Client, Lane: 4, Sequence: 1, Deadline: first.Timestamp})
	wantCode(t, err, kvpb.Error_OUTCOME_UNKNOWN, "deadline")
	wantValue(t, all, "n", "1")
	wantValue(t, all, "named", "1")
}

func TestASpanTooLargeForOneWriteIsDeletedInStepsAndOnce(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	kv := through(t, nodetest.Start(t, 1))
	const keys = kvpb.MaxRequestKeys + 10
	loaded := load(t, kv, "k", keys, 0)
	must(kv.Put(ctx, "l", nil))
	for range 2 {
		if deleted := must(kv.DeleteSpan(ctx, client.Prefix("k"), client.RequestID("clear"))).Deleted; deleted != keys {
			t.Fatalf("deleted %d of %d", deleted, keys)
		}
		must(kv.Put(ctx, "k999999", nil)) // the repeat must leave it
	}
	must(kv.Put(ctx, "k", nil))
	must(kv.DeleteSpan(ctx, client.Prefix("k"), client.RequestID("clear")))
	if left, _, err := kv.Count(ctx, client.Span{}); err != nil || left != 3 {
		t.Fatalf("%d keys are left (%v), want 3", left, err)
	}
	if then := countOn(t, kv, client.Span{}, loaded); then != keys {
		t.Fatalf("%d keys were there before, want %d", then, keys)
	}
}

func TestAStrictWriteIsBelowEveryClockWhenItReturns(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3, func(i int, cfg *node.Config) { cfg.ClockSkew = time.Duration(-i) * 150 * time.Millisecond })
	write := must(through(t, c, 0).Put(deadline(t), "k", nil, client.Strict()))
	if slowest := c.Node(2).Clock().Physical(); slowest <= write.Timestamp {
		t.Fatalf("the slowest clock reads %v, and the write is at %v", slowest, write.Timestamp)
	}
}

func TestNowLiesBetweenTheLastWriteAndTheNext(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3, func(i int, cfg *node.Config) { cfg.ClockSkew = time.Duration(i) * 150 * time.Millisecond })
	lead(t, c, 0)
	slow, fast := through(t, c, 0), through(t, c, 2)
	for range 100 {
		before := must(slow.Put(deadline(t), "k", nil)).Timestamp
		now := must(fast.Now(deadline(t)))
		if after := must(slow.Put(deadline(t), "k", nil)).Timestamp; now <= before || now >= after {
			t.Fatalf("now was %v, between writes at %v and %v", now, before, after)
		}
	}
}

func TestWithoutAMajorityAWriteIsRefusedAsNotDone(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	lead(t, c, 0)
	kv := through(t, c, 0)
	check(kv.SetNetwork(ctx, true, 0))
	nodetest.Eventually(t, "the leader has stepped down", func() bool { return must(kv.Ranges(ctx)).Ranges[0].Leader == "" })
	resp := c.Node(0).Gateway().Do(ctx, &kvpb.Request{Put: &kvpb.PutRequest{Key: []byte("k")}}, gateway.Brief)
	wantCode(t, resp.Error.Err(), kvpb.Error_UNAVAILABLE, "no leader")
	check(kv.SetNetwork(ctx, false, 0))
	_, err := kv.Get(ctx, "k")
	wantError(t, err, client.ErrNotFound, "")
}
