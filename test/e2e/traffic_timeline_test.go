package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

// The timeline's keys lie on shelves, each with a prefix of its own. The last shelf is
// left to automatic collection, and the others are also collected on request.
const (
	timelinePrefix       = "time/"
	shelves, keysOnShelf = 3, 4
	// keptOnRequest is how much history such a request leaves.
	keptOnRequest = 3 * time.Second

	collection, expiry = "collection", "expiry"
)

func shelf(i int) string { return fmt.Sprint(timelinePrefix, i, "/") }

func timelineKey(i int) string { return fmt.Sprint(shelf(i/keysOnShelf), i%keysOnShelf) }

// timelineSpan returns the span of count keys from the first, and those keys.
func timelineSpan(first, count int) (span client.Span, keys []string) {
	for i := range count {
		keys = append(keys, timelineKey(first+i))
	}
	return client.Span{Start: keys[0], End: client.Key(keys[count-1]).End}, keys
}

// anySpan returns a shelf's prefix, or any run of keys.
func anySpan(rng *rand.Rand) (client.Span, []string) {
	if i := rng.IntN(2 * shelves); i < shelves {
		_, keys := timelineSpan(i*keysOnShelf, keysOnShelf)
		return client.Prefix(shelf(i)), keys
	}
	first := rng.IntN(shelves * keysOnShelf)
	return timelineSpan(first, 1+rng.IntN(shelves*keysOnShelf-first))
}

func anyTimelineKey(rng *rand.Rand) string { return timelineKey(rng.IntN(shelves * keysOnShelf)) }

// trueTime is the test's wall clock, shifted.
func trueTime(shift time.Duration) hlc.Timestamp { return hlc.FromTime(time.Now().Add(shift)) }

// timelineTraffic edits, reads, watches and collects the same few keys, and records it all.
type timelineTraffic struct {
	*workers
	retention time.Duration
	lastValue atomic.Int64

	mu        sync.Mutex // guards the rest
	record    check.Timeline
	watched   hlc.Timestamp // the watch has had everything up to here
	requested hlc.Timestamp // the highest that collection was asked to reach
}

// startTimeline needs clocks that are not behind the test's, and the cluster's retention.
func (c *cluster) startTimeline(retention time.Duration) *timelineTraffic {
	// Collection takes whole ranges.
	c.split(shelf(0))
	c.split(shelf(shelves - 1))
	tr := &timelineTraffic{workers: c.newWorkers(), retention: retention, watched: c.nodes[0].awaitWrite().Timestamp}
	tr.watch(tr.follow)
	tr.repeat(tr.collect)
	tr.repeat(tr.lookFarBack)
	for range 4 {
		tr.repeat(tr.edit)
		tr.repeat(tr.look)
		tr.repeat(tr.look)
	}
	return tr
}

func (tr *timelineTraffic) follow(ctx context.Context) error {
	for e, err := range tr.client.Watch(ctx, client.Prefix(timelinePrefix), client.From(tr.watched), client.Progress(time.Second)) {
		event := check.Event{Entry: check.Entry{Key: e.Key}, Timestamp: e.Timestamp, Expiry: e.Type == client.EventExpire, Superseded: e.Superseded, Last: e.Last}
		if e.Type == client.EventPut {
			event.Entry, err = entryOf(client.Version{Key: e.Key, Value: e.Value, Timestamp: e.Version, Expires: e.Expires})
		}
		if err != nil {
			return err
		}
		if event.Expiry {
			tr.successes.add(expiry)
		}
		tr.mu.Lock()
		if tr.record.Watch = append(tr.record.Watch, event); e.Last {
			tr.watched = e.Timestamp
		}
		tr.mu.Unlock()
	}
	return nil
}

// collect destroys history whoever is reading it, but for the watch.
func (tr *timelineTraffic) collect(rng *rand.Rand) error {
	tr.think(rng)
	tr.think(rng)
	tr.mu.Lock()
	before := min(tr.watched, trueTime(-keptOnRequest))
	tr.requested = max(tr.requested, before)
	tr.mu.Unlock()
	ctx, cancel := context.WithTimeout(tr.t.Context(), attemptTimeout)
	defer cancel()
	answer, err := tr.client.Collect(ctx, timelineKey(rng.IntN((shelves-1)*keysOnShelf)), before)
	if answer.GetBytes() > 0 {
		tr.successes.add(collection)
	}
	return unless(err, client.ErrUnavailable, client.ErrUnknownOutcome)
}

// moment returns a timestamp that is not ahead of every clock. It is often at the very edge of a
// recent change, and sometimes old enough to have been collected.
func (tr *timelineTraffic) moment(rng *rand.Rand) hlc.Timestamp {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if events := tr.record.Watch; len(events) > 0 && rng.IntN(2) == 0 {
		return min(events[len(events)-1-rng.IntN(min(len(events), 16))].Timestamp-hlc.Timestamp(rng.IntN(2)), trueTime(0))
	}
	return trueTime(-upTo(rng, pick(rng, []time.Duration{maxOffset, keptOnRequest, 2 * keptOnRequest, tr.retention})))
}

// finish stops the traffic, and adds its record to h, once the watch has had all of it.
func (tr *timelineTraffic) finish(h *check.History) {
	tr.t.Helper()
	tr.stop()
	span, keys := timelineSpan(0, shelves*keysOnShelf)
	last := check.Look{Verb: check.Scan, Moment: check.Current, Keys: keys}
	must(tr.t, readTimeline(within(tr.t, patience), tr.client, span, &last))
	eventually(tr.t, "the timeline's watch to catch up", func(context.Context) error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if h.Timeline = tr.record; tr.watched < last.Timestamp {
			return fmt.Errorf("it has reached %v of %v", tr.watched, last.Timestamp)
		}
		return nil
	})
	h.Timeline.Looks = append(h.Timeline.Looks, last)
}
