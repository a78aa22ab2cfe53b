package client_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestATransactionSeesItsOwnWritesAsAMapWould(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), connect(t, nodetest.Start(t, 1).Addresses()...)
	must(c.Split(ctx, "d"))(t)
	random, stored := rand.New(rand.NewPCG(1, 1)), map[string]string{}
	key := func() string { return string(rune('a' + random.IntN(8))) }
	for round := range 100 {
		tx, model := c.Begin(), maps.Clone(stored)
		for range 12 {
			switch k, v := key(), fmt.Sprint(round); random.IntN(4) {
			case 0:
				model[k] = v
				must(0, tx.Put(k, []byte(v)))(t)
			case 1:
				delete(model, k)
				must(0, tx.Delete(k))(t)
			case 2:
				if got, has := must(tx.GetMany(ctx, k, key()))(t)[k]; string(got.Value) != model[k] || has != (model[k] != "") {
					t.Fatalf("%s is %q, want %q", k, got.Value, model[k])
				}
			default:
				limit := 1 + random.IntN(8)
				options, want := []client.Option{client.Limit(limit)}, slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return key < k })
				if random.IntN(2) == 0 {
					options = append(options, client.Reverse())
					slices.Reverse(want)
				}
				got := must(collect(tx.Scan(ctx, client.Span{Start: k}, options...)))(t)
				if !slices.EqualFunc(got, want[:min(limit, len(want))], func(item client.Item, key string) bool { return item.Key == key && string(item.Value) == model[key] }) {
					t.Fatalf("a scan of %d from %s gave %v, want %v", limit, k, got, want)
				}
			}
		}
		if random.IntN(4) > 0 {
			must(tx.Commit(ctx))(t)
			stored = model
		}
	}
}

func TestWriteIfAndTheLimitsOfATransaction(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), connect(t, nodetest.Start(t, 1).Addresses()...)
	must(c.Split(ctx, "m"))(t)
	writes := []client.Version{{Key: "a"}, {Key: "z", Value: []byte("1")}}
	first := must(c.WriteIf(ctx, []client.Condition{client.Absent("z")}, writes))(t)
	for _, condition := range []client.Condition{client.Absent("a"), client.HasValue("z", nil), client.HasVersion("z", first.Timestamp+1), client.HasValue("b", nil)} {
		wantError(t, failure(c.WriteIf(ctx, []client.Condition{condition}, writes)), client.ErrConditionFailed)
	}
	last := must(c.WriteIf(ctx, []client.Condition{client.HasValue("a", nil), client.HasVersion("z", first.Timestamp)}, writes))(t)

	own := errors.New("changed my mind")
	for want, run := range map[error]func(*client.Tx) error{
		own: func(tx *client.Tx) error { return errors.Join(tx.Put("a", nil), own) },
		client.ErrInvalid: func(tx *client.Tx) error {
			for i := range 6 {
				_ = tx.Put(fmt.Sprint(i), make([]byte, kvpb.MaxValueBytes)) // the commit must fail all the same
			}
			return nil
		},
	} {
		wantError(t, failure(c.Txn(ctx, run)), want)
	}
	if versions := must(collect(c.History(ctx, client.Span{}, client.From(last.Timestamp))))(t); len(versions) > 0 {
		t.Errorf("failed transactions wrote %v", versions)
	}

	// The largest of both kinds commit, and are read back at one timestamp.
	for _, size := range []struct{ keys, bytes int }{{kvpb.MaxRequestKeys, 150}, {5, kvpb.MaxValueBytes}} {
		var keys []string
		result := must(c.Txn(within(t, time.Minute), func(tx *client.Tx) (err error) {
			for i := range size.keys {
				keys = append(keys, fmt.Sprint(string(rune('k'+i%4)), i))
				err = errors.Join(err, tx.Put(keys[i], make([]byte, size.bytes)))
			}
			return err
		}))(t)
		items := must(c.GetMany(within(t, time.Minute), keys))(t)
		if len(items) != size.keys || items[keys[0]].Timestamp != result.Timestamp {
			t.Errorf("%d of %d keys were read", len(items), size.keys)
		}
	}
}

func TestAViewKeepsItsSnapshotHoweverMuchItHasRead(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), connect(t, nodetest.Start(t, 1).Addresses()...)
	before := must(c.Put(ctx, "k", []byte("old")))(t)
	must(c.Put(ctx, "k", []byte("new")))(t)
	for want, options := range map[string][]client.Option{"old": {client.At(before.Timestamp)}, "new": nil} {
		must(0, c.View(ctx, func(v *client.View) error {
			for i := range 20 {
				wantError(t, failure(v.Get(ctx, fmt.Sprint(want, i))), client.ErrNotFound)
			}
			must(c.Put(ctx, "later/"+want, nil))(t) // it neither waits nor fails
			wantError(t, failure(v.Get(ctx, "later/"+want)), client.ErrNotFound)
			if got := must(v.Get(ctx, "k"))(t); string(got.Value) != want {
				t.Errorf("got %q, want %q", got.Value, want)
			}
			return nil
		}, options...))(t)
	}
}
