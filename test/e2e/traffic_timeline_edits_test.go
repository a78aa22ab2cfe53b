package e2e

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

// edit makes a random write, and repeats it under its request ID until its outcome is known.
func (tr *timelineTraffic) edit(rng *rand.Rand) error {
	tr.think(rng)
	id := tr.lastValue.Add(1)
	edit, span := check.Edit{Verb: pick(rng, editVerbs), Keys: []string{anyTimelineKey(rng)}, Value: id}, client.Span{}
	switch edit.Verb {
	case check.PutTTL:
		edit.TTL = time.Duration(1+rng.IntN(1500)) * time.Millisecond
	case check.PutAhead:
		edit.Chosen = trueTime(upTo(rng, 2*maxOffset))
	case check.Backfill:
		edit.Chosen = tr.moment(rng)
	case check.DeleteSpan, check.Revert:
		span, edit.Keys = anySpan(rng)
		edit.Value, edit.Chosen = check.Absent, tr.moment(rng)
	}
	edit.Start = now()
	kv, timeout := tr.route(rng, pick(rng, tr.nodes))
	for {
		ctx, cancel := context.WithTimeout(tr.t.Context(), timeout)
		err := writeTimeline(ctx, kv, span, &edit, client.RequestID(fmt.Sprint("edit ", id)))
		cancel()
		switch edit.End = now(); {
		case err == nil:
			tr.successes.add(editKind(edit.Verb))
			tr.mu.Lock()
			defer tr.mu.Unlock()
			tr.record.Edits = append(tr.record.Edits, edit)
			return nil
		case errors.Is(err, client.ErrTimestampRefused) && edit.Chosen != 0 && edit.Verb != check.DeleteSpan,
			errors.Is(err, client.ErrConditionFailed) && edit.Verb == check.Backfill: // that timestamp is taken
			return nil
		case unless(err, client.ErrUnavailable, client.ErrUnknownOutcome) != nil, edit.End > edit.Start+2*patience, tr.t.Context().Err() != nil:
			return fmt.Errorf("%+v: %w", edit, err)
		}
		kv, timeout = tr.client, patience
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
		result, err = c.Put(ctx, edit.Keys[0], encode(edit.Value), options...)
	}
	if err != nil {
		return err
	}
	// Only the token tells when a backfill was made.
	token, err := kvpb.ParseToken(result.Token)
	edit.Made, edit.Count = token.Timestamp, int(result.Deleted)+int(result.Value)
	return err
}
