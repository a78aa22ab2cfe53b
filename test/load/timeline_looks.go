package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

// Reads that met collection: on request or not, and of the last shelf alone.
const collectedRead, AgedRead = "read of what was collected", "read of what is past the retention"

var (
	lookVerbs   = []check.Verb{check.Get, check.Scan, check.Diff, check.ListVersions}
	lookMoments = []check.Moment{check.Current, check.Bounded, check.Past}
)

func lookKind(moment check.Moment, verb check.Verb) string { return fmt.Sprintf("%s %s", moment, verb) }

// TimelineKinds returns all that the timeline's traffic gets done, but for [AgedRead].
func TimelineKinds() []string {
	return slices.Concat([]string{collection, expiry, collectedRead}, EditKinds(), LookKinds())
}

// LookKinds returns the successes of the timeline's reads.
func LookKinds() (kinds []string) {
	for _, verb := range lookVerbs {
		for _, moment := range lookMoments {
			kinds = append(kinds, lookKind(moment, verb))
		}
	}
	return kinds
}

// look makes a random read through a random node.
func (tr *Timeline) look(ctx context.Context, rng *rand.Rand) error {
	tr.Think(rng)
	look := check.Look{Verb: pick(rng, lookVerbs), Moment: pick(rng, lookMoments)}
	var span client.Span
	if span, look.Keys = anySpan(rng); look.Verb == check.Get {
		look.Keys = []string{anyTimelineKey(rng)}
	}
	if look.Moment == check.Past {
		look.Timestamp = tr.moment(rng)
	}
	if look.Verb == check.Diff || look.Verb == check.ListVersions {
		// A short window keeps a history short.
		look.From = cmp.Or(look.Timestamp, tr.wallTime(0)).Add(-time.Millisecond - UpTo(rng, keptOnRequest))
	}
	return tr.perform(ctx, tr.Door(rng), span, look)
}

// lookFarBack scans the last shelf on both sides of where automatic collection has got to.
func (tr *Timeline) lookFarBack(ctx context.Context, rng *rand.Rand) error {
	tr.Think(rng)
	span, keys := timelineSpan((shelves-1)*keysOnShelf, keysOnShelf)
	at := tr.wallTime(-tr.retention/2 - UpTo(rng, 2*tr.retention))
	return tr.perform(ctx, tr.Door(rng), span, check.Look{Verb: check.Scan, Moment: check.Past, Keys: keys, Timestamp: at})
}

func (tr *Timeline) perform(ctx context.Context, door *client.Client, span client.Span, look check.Look) error {
	ctx, cancel := context.WithTimeout(ctx, 2*HastyTimeout)
	defer cancel()
	err := tr.read(ctx, door, span, &look)

	tr.mu.Lock()
	defer tr.mu.Unlock()
	collected := look.Collected
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Oldest > cmp.Or(look.From, look.Timestamp) {
		collected, err = refusal.Oldest, nil
	} else if tr.Wild && TooFarAhead(err) {
		err = nil
	} else if err == nil {
		tr.record.Looks = append(tr.record.Looks, look)
		tr.Count(lookKind(look.Moment, look.Verb))
	}
	if err = cmp.Or(Unless(err, client.ErrUnavailable), tr.noteCollected(look.Keys[0], collected)); err != nil {
		return fmt.Errorf("%+v: %w", look, err)
	}
	return nil
}

// noteCollected fails if a read from key on was told of more collection than was due. tr.mu is held.
func (tr *Timeline) noteCollected(key string, upTo hlc.Timestamp) error {
	if upTo == 0 {
		return nil
	}
	due := tr.wallTime(maxOffset - tr.retention)
	if key < shelf(shelves-1) {
		due = max(due, tr.requested)
	} else {
		tr.Count(AgedRead)
	}
	if tr.Count(collectedRead); upTo > due {
		return fmt.Errorf("history is collected up to %v, but only that up to %v may be", upTo, due)
	}
	return nil
}

// read makes the call, and fills in the look's answer.
func (tr *Timeline) read(ctx context.Context, c *client.Client, span client.Span, look *check.Look) (err error) {
	var info client.ReadInfo
	options := []client.ReadOption{freshSession(), client.Info(&info)}
	switch {
	case look.Moment == check.Bounded:
		options = append(options, client.MaxStaleness(time.Second))
	case look.Moment == check.Past && look.Verb == check.Diff:
		options = append(options, client.To(look.Timestamp))
	case look.Moment == check.Past:
		options = append(options, client.At(look.Timestamp))
	}
	look.Start = tr.Now()
	switch look.Verb {
	case check.Get:
		var item client.Item
		if item, err = c.Get(ctx, look.Keys[0], options...); err == nil {
			err = addItem(&look.Found, item.Key, &item)
		}
		err = Unless(err, client.ErrNotFound)
	case check.Scan:
		err = each(c.Scan(ctx, span, options...), func(item client.Item) error { return addItem(&look.Found, item.Key, &item) })
	case check.Diff:
		err = each(c.Diff(ctx, span, look.From, options...), func(change client.Change) error {
			return errors.Join(addItem(&look.Before, change.Key, change.Before), addItem(&look.Found, change.Key, change.After))
		})
	default:
		err = each(c.History(ctx, span, append(options, client.From(look.From))...), func(v client.Version) error { return addVersion(&look.Found, v) })
	}
	// A read of the past is judged at the timestamp that it asked for.
	look.End, look.Node, look.Timestamp, look.Collected = tr.Now(), info.Node, cmp.Or(look.Timestamp, info.Timestamp), info.Collected
	return err
}

func each[T any](results iter.Seq2[T, error], visit func(T) error) error {
	for result, err := range results {
		if err == nil {
			err = visit(result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addItem appends an item, or an entry with only its key if it is nil.
func addItem(to *[]check.Entry, key string, item *client.Item) error {
	if item == nil {
		return addVersion(to, client.Version{Key: key, Deleted: true})
	}
	return addVersion(to, client.Version{Key: key, Value: item.Value, Timestamp: item.Timestamp, Expires: item.Expires})
}

func addVersion(to *[]check.Entry, v client.Version) error {
	entry, err := EntryOf(v)
	*to = append(*to, entry)
	return err
}
