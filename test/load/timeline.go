package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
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

// TimelineKey returns a random one of the keys, for a fault to aim at. Only every second one
// is ever chosen, so that splits leave some ranges with several.
func TimelineKey(rng *rand.Rand) string { return timelineKey(2 * rng.IntN(shelves*keysOnShelf/2)) }

// TimelineSplits returns the keys that must begin ranges before the traffic starts. Collection
// takes whole ranges, and the split in the middle makes a shelf cross two.
func TimelineSplits() []string {
	return []string{shelf(0), timelineKey(keysOnShelf + keysOnShelf/2), shelf(shelves - 1)}
}

// Timeline edits, reads, watches and collects the same few keys, and records it all.
type Timeline struct {
	Site
	retention time.Duration
	lastValue atomic.Int64

	mu        sync.Mutex // guards the rest
	record    check.Timeline
	watched   hlc.Timestamp // the watch has had everything up to here
	requested hlc.Timestamp // the highest that collection was asked to reach
}

// NewTimeline takes the cluster's retention, and a recent timestamp that every edit will land above.
func NewTimeline(site Site, retention time.Duration, from hlc.Timestamp) *Timeline {
	return &Timeline{Site: site, retention: retention, watched: from}
}

// Steps returns one for each worker, of which that many edit.
func (tr *Timeline) Steps(editors int) []Step {
	return append(slices.Repeat([]Step{tr.edit, tr.look, tr.look}, editors), tr.collect, tr.lookFarBack)
}

// Watch records every change until ctx ends. It must run from before the first step until
// after [Timeline.Finish].
func (tr *Timeline) Watch(ctx context.Context) error {
	for e, err := range tr.Client.Watch(ctx, client.Prefix(timelinePrefix), client.From(tr.watched), client.Progress(time.Second)) {
		event := check.Event{Entry: check.Entry{Key: e.Key}, Timestamp: e.Timestamp, Expiry: e.Type == client.EventExpire, Superseded: e.Superseded, Last: e.Last}
		if e.Type == client.EventPut {
			event.Entry, err = EntryOf(client.Version{Key: e.Key, Value: e.Value, Timestamp: e.Version, Expires: e.Expires})
		}
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		if event.Expiry {
			tr.Count(expiry)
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
func (tr *Timeline) collect(ctx context.Context, rng *rand.Rand) error {
	tr.Think(rng)
	tr.Think(rng)
	tr.mu.Lock()
	before := min(tr.watched, tr.wallTime(-keptOnRequest))
	tr.requested = max(tr.requested, before)
	tr.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	answer, err := tr.Client.Collect(ctx, timelineKey(rng.IntN((shelves-1)*keysOnShelf)), before)
	if answer.GetBytes() > 0 {
		tr.Count(collection)
	}
	if tr.Wild && TooFarAhead(err) {
		return nil
	}
	return Unless(err, client.ErrUnavailable, client.ErrUnknownOutcome)
}

// moment returns a timestamp that is not ahead of every clock. It is often at the very edge of a
// recent change, and sometimes old enough to have been collected.
func (tr *Timeline) moment(rng *rand.Rand) hlc.Timestamp {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if events := tr.record.Watch; len(events) > 0 && rng.IntN(2) == 0 {
		return min(events[len(events)-1-rng.IntN(min(len(events), 16))].Timestamp-hlc.Timestamp(rng.IntN(2)), tr.wallTime(0))
	}
	return tr.wallTime(-UpTo(rng, pick(rng, []time.Duration{maxOffset, keptOnRequest, 2 * keptOnRequest, tr.retention})))
}

// Finish returns the record, once the watch has had all of it. No step may be under way.
func (tr *Timeline) Finish(ctx context.Context) (check.Timeline, error) {
	span, keys := timelineSpan(0, shelves*keysOnShelf)
	last := check.Look{Verb: check.Scan, Moment: check.Current, Keys: keys}
	err := tr.read(ctx, tr.Client, span, &last)
	for ; err == nil; err = rpc.Sleep(ctx, 20*time.Millisecond) {
		tr.mu.Lock()
		record, watched := tr.record, tr.watched
		if tr.mu.Unlock(); watched >= last.Timestamp {
			record.Looks = append(record.Looks, last)
			return record, nil
		}
	}
	return check.Timeline{}, fmt.Errorf("reading the timeline, and waiting for its watch to reach %v: %w", last.Timestamp, err)
}
