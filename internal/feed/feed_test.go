package feed_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/feed"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// An idle watch skips what it was not told of, so a missed subscription loses events.
func TestEverySubscriptionToAKeyIsTold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	key := func() (k []byte) {
		for range random.IntN(5) {
			k = append(k, []byte{0, 1, 2, 0xfe, 0xff}[random.IntN(5)])
		}
		return k
	}
	type watch struct {
		span   *kvpb.Span
		sub    *feed.Subscription
		cancel func()
	}
	var watches []watch
	hub, told := feed.NewHub(), 0
	for ts := hlc.Timestamp(1); ts < 50_000; ts++ {
		span := &kvpb.Span{Start: key(), End: key()}
		if random.IntN(2) == 0 {
			span = kvpb.Point(span.Start)
		}
		if !span.Empty() {
			sub, cancel := hub.Subscribe(span)
			watches = append(watches, watch{span, sub, cancel})
		}
		for len(watches) > 4 {
			i := random.IntN(len(watches))
			watches[i].cancel()
			watches = slices.Delete(watches, i, i+1)
		}
		written := key()
		hub.Tell(written, ts)
		for _, w := range watches {
			if !w.span.Holds(written) {
				continue
			}
			if told++; w.sub.Due() != ts || w.sub.Told() != ts {
				t.Fatalf("the subscription to %v was not told of %x", w.span, written)
			}
		}
	}
	if told < 1000 {
		t.Errorf("only %d writes met a subscription", told)
	}
}

func TestAProdWakesAWatchButTellsOfNoWrite(t *testing.T) {
	hub := feed.NewHub()
	sub, cancel := hub.Subscribe(kvpb.Point([]byte("k")))
	defer cancel()
	hub.ProdAll(new(kvpb.Span), 7)
	if len(sub.News) != 1 || sub.Due() != 7 || sub.Told() != 0 {
		t.Errorf("it has %d news, is due at %v and was told of %v", len(sub.News), sub.Due(), sub.Told())
	}
}
