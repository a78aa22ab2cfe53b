package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/test/check"
)

var editVerbs = []check.Verb{check.Put, check.PutTTL, check.PutTTL, check.PutAhead, check.Backfill, check.DeleteSpan, check.Revert}

func editKind(verb check.Verb) string { return "timeline " + string(verb) }

// EditKinds returns the successes of the timeline's writes.
func EditKinds() (kinds []string) {
	for _, verb := range editVerbs {
		kinds = append(kinds, editKind(verb))
	}
	return kinds
}

// edit makes a random write, and repeats it under its request ID until its outcome is known.
func (tr *Timeline) edit(ctx context.Context, rng *rand.Rand) error {
	tr.Think(rng)
	id := tr.lastValue.Add(1)
	edit, span := check.Edit{Verb: pick(rng, editVerbs), Keys: []string{anyTimelineKey(rng)}, Value: id}, client.Span{}
	switch edit.Verb {
	case check.PutTTL:
		edit.TTL = time.Duration(1+rng.IntN(1500)) * time.Millisecond
	case check.PutAhead:
		edit.Chosen = tr.wallTime(UpTo(rng, 2*maxOffset))
	case check.Backfill:
		edit.Chosen = tr.moment(rng)
	case check.DeleteSpan, check.Revert:
		span, edit.Keys = anySpan(rng)
		edit.Value, edit.Chosen = check.Absent, tr.moment(rng)
	}
	edit.Start = tr.Now()
	kv, timeout := tr.Route(rng, tr.Door(rng))
	for {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := writeTimeline(attempt, kv, span, &edit, client.RequestID(fmt.Sprint("edit ", id)))
		cancel()
		switch edit.End = tr.Now(); {
		case err == nil:
			tr.Count(editKind(edit.Verb))
			tr.mu.Lock()
			defer tr.mu.Unlock()
			tr.record.Edits = append(tr.record.Edits, edit)
			return nil
		case errors.Is(err, client.ErrTimestampRefused) && edit.Chosen != 0 && edit.Verb != check.DeleteSpan,
			errors.Is(err, client.ErrConditionFailed) && (edit.Verb == check.Backfill || edit.Verb == check.PutAhead): // that timestamp is taken
			return nil
		case Unless(err, client.ErrUnavailable, client.ErrUnknownOutcome) != nil, edit.End > edit.Start+2*patience, ctx.Err() != nil:
			return fmt.Errorf("%+v: %w", edit, err)
		}
		kv, timeout = tr.Client, patience
	}
}

// writeTimeline makes the call, and fills in the edit's result.
func writeTimeline(ctx context.Context, c *client.Client, span client.Span, edit *check.Edit, id client.WriteOption) (err error) {
	options := []client.WriteOption{id, freshSession()}
	switch edit.Verb {
	case check.PutTTL:
		options = append(options, client.TTL(edit.TTL))
	case check.PutAhead:
		options = append(options, client.At(edit.Chosen))
	case check.Backfill:
		options = append(options, client.At(edit.Chosen), client.Backfill())
	}
	var result client.WriteResult
	switch edit.Verb {
	case check.DeleteSpan:
		result, err = c.DeleteSpan(ctx, span, options...)
	case check.Revert:
		result, err = c.Revert(ctx, span, edit.Chosen, options...)
	default:
		result, err = c.Put(ctx, edit.Keys[0], Encode(edit.Value), options...)
	}
	if err != nil {
		return err
	}
	// Only the token tells when a backfill was made.
	token, err := kvpb.ParseToken(result.Token)
	edit.Made, edit.Count = token.Timestamp, int(result.Deleted)+int(result.Value)
	return err
}
