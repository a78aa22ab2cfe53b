package node_test

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// changeReader yields nil for each change of a span after a timestamp.
type changeReader func(ctx context.Context, kv *client.Client, span client.Span, from hlc.Timestamp) iter.Seq[error]

func TestAWatchThatIsBehindHoldsItsHistoryUntilItHasGone(t *testing.T) {
	t.Parallel()
	holdsHistory(t, func(ctx context.Context, kv *client.Client, span client.Span, from hlc.Timestamp) iter.Seq[error] {
		return func(yield func(error) bool) {
			for e, err := range kv.Watch(ctx, span, client.From(from)) {
				if (err != nil || e.Type != client.EventProgress) && !yield(err) {
					return
				}
			}
		}
	})
}

func TestAPagedHistoryIsHeldUntilItsReaderHasGone(t *testing.T) {
	t.Parallel()
	holdsHistory(t, func(ctx context.Context, kv *client.Client, span client.Span, from hlc.Timestamp) iter.Seq[error] {
		return func(yield func(error) bool) {
			for _, err := range kv.History(ctx, span, client.From(from), client.MaxStaleness(time.Hour), client.LocalOnly()) {
				if !yield(err) {
					return
				}
			}
		}
	})
}

// holdsHistory pauses a reader on a follower while the leader collects.
func holdsHistory(t *testing.T, read changeReader) {
	const rounds, keys, retention = 3, 40, time.Second
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, follower, span := through(t, c, 0), through(t, c, 2), client.Prefix("k")
	lead(t, c, 0)
	// The reader has no need of this garbage, so its going shows that collection has run.
	unheld := must(kv.Put(ctx, "a", nil)).Timestamp
	must(kv.Put(ctx, "a", nil))
	from := must(kv.Put(ctx, "b", nil)).Timestamp
	var first, last hlc.Timestamp
	for range rounds {
		last = load(t, kv, "k", keys, 100_000)
		first = cmp.Or(first, last)
	}
	countOn(t, follower, span, last)
	collected := func(ts hlc.Timestamp) bool {
		_, err := kv.Get(ctx, "a", client.At(ts))
		return errors.Is(err, client.ErrTimestampRefused)
	}

	next, stop := iter.Pull(read(ctx, follower, span, from))
	defer stop()
	take := func(changes int) {
		for i := range changes {
			if err, ok := next(); err != nil || !ok {
				t.Fatalf("the reader ended after %d of %d changes: %v", i, changes, err)
			}
		}
	}
	take(1)
	c.Node(2).AgeHolds() // a hold lasts for a whole period, wherever in one it began
	nodetest.Eventually(t, "every change is past the retention", func() bool { return must(kv.Now(ctx)).Sub(last) > retention })
	must(kv.Configure(ctx, &kvpb.Settings{RetentionMs: uint64(retention.Milliseconds())}))
	nodetest.Eventually(t, "collection has run", func() bool { return collected(unheld) })
	if collected(first) {
		t.Fatal("collection has passed the reader")
	}
	take(rounds*keys - 1)
	stop()
	nodetest.Eventually(t, "the history has gone", func() bool {
		c.Node(2).AgeHolds()
		return collected(first)
	})
}
