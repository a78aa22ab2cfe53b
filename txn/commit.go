package txn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// patience is how long new attempts are made after ones that lost their turn.
	patience = 5 * time.Second
	// fanOut bounds the calls that one transaction has under way.
	fanOut = 128
)

// Ranges takes commands to the ranges that hold their keys.
type Ranges interface {
	// Bounds returns those of the range that holds a key, or of an ancestor of it.
	Bounds(ctx context.Context, key []byte) (*kvpb.Span, error)
	// Write has the range that holds the command's key apply it, once or more. Unless
	// its error is OUTCOME_UNKNOWN, the command never applies.
	Write(ctx context.Context, cmd *peerpb.Command) (*peerpb.Result, error)
	// Post sends a RESOLVE on its way. If that is lost, its share is recovered.
	Post(cmd *peerpb.Command)
}

// Coordinator commits transactions. It keeps nothing that matters if it dies.
type Coordinator struct {
	Ranges  Ranges
	Workers *rpc.Workers
	// Now reads a clock that every answer from Ranges has moved.
	Now func() (hlc.Timestamp, error)
}

// Commit applies a write atomically, with the check of its fence, and returns the request's
// result. A span with too many keys for that is deleted only up to its Resume.
func (c *Coordinator) Commit(ctx context.Context, cmd *peerpb.Command) (result *peerpb.Result, _ error) {
	var failure error
	err := rpc.Retry(ctx, true, patience, func() error {
		if result, failure = c.try(ctx, cmd); result == nil && failure == nil {
			return kvpb.Unavailable("other transactions kept the keys busy")
		}
		return nil
	})
	return result, cmp.Or(err, failure)
}

// try returns neither a result nor an error if nothing happened, and another try may succeed.
func (c *Coordinator) try(ctx context.Context, cmd *peerpb.Command) (*peerpb.Result, error) {
	bounds, err := c.Ranges.Bounds(ctx, cmd.Key)
	if err != nil {
		return nil, err
	}
	if cmd.Fence == nil && cmd.Within(bounds) {
		result, err := c.Ranges.Write(ctx, cmd)
		if result.GetMisplaced() {
			return nil, nil
		}
		return result, err
	}
	now, err := c.Now()
	if err != nil {
		return nil, err
	}
	cmd.Age = cmp.Or(cmd.Age, uint64(now))
	shares, err := c.cut(ctx, cmd, now)
	if err != nil {
		return nil, err
	}

	answers := make([]*peerpb.Result, len(shares))
	failure := c.Workers.Each(len(shares), fanOut, func(i int) (err error) {
		answers[i], err = c.Ranges.Write(ctx, shares[i].prepare)
		if e := kvpb.AsError(err); e != nil && e.Code != kvpb.Error_OUTCOME_UNKNOWN {
			answers[i] = aborted
		}
		return err
	})
	outcome := Decide(answers)
	if outcome == nil {
		return nil, kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "not every range answered: %v", failure)
	}
	// A share that did not answer is left to its leader.
	var locked []*peerpb.Share
	for i, s := range shares {
		if answers[i].GetStanding() == peerpb.Result_PREPARED {
			locked = append(locked, s.prepare.Attempt.Share)
		}
	}
	attempt, failed := shares[0].prepare.Attempt, outcome.Standing == peerpb.Result_ABORTED
	// The next attempt would meet these locks, and reads of the past wait for none.
	if failed || cmd.Backfill {
		_ = c.resolve(ctx, attempt, locked, outcome) // or else their leaders do
	} else {
		for _, share := range locked {
			c.Ranges.Post(resolution(attempt, share, outcome))
		}
	}
	if failed {
		return c.explain(ctx, cmd, shares, answers, failure)
	}
	return outcome, nil
}

var aborted = &peerpb.Result{Standing: peerpb.Result_ABORTED}

// Decide returns an attempt's outcome from what each share has answered, home first,
// or nil if that depends on a missing answer.
func Decide(answers []*peerpb.Result) *peerpb.Result {
	outcome := &peerpb.Result{Standing: peerpb.Result_COMMITTED}
	for _, standing := range []peerpb.Result_Standing{peerpb.Result_COMMITTED, peerpb.Result_ABORTED, peerpb.Result_NONE} {
		switch i := slices.IndexFunc(answers, func(a *peerpb.Result) bool { return a.GetStanding() == standing }); {
		case i < 0:
		case standing == peerpb.Result_COMMITTED:
			return answers[i]
		case standing == peerpb.Result_ABORTED:
			return aborted
		default:
			return nil
		}
	}
	validUntil := uint64(hlc.Max)
	for _, a := range answers {
		outcome.Stamp, validUntil = max(outcome.Stamp, a.Stamp), min(validUntil, a.ValidUntil)
		outcome.Deleted, outcome.Value = outcome.Deleted+a.Deleted, outcome.Value+a.Value
	}
	if outcome.Resume = answers[0].Resume; outcome.Stamp >= validUntil {
		return aborted // something that it read had expired by then
	}
	return outcome
}

// explain returns what an aborted attempt means for its request.
func (c *Coordinator) explain(ctx context.Context, cmd *peerpb.Command, shares []*share, answers []*peerpb.Result, failure error) (*peerpb.Result, error) {
	if earlier := answers[0].GetEarlier(); earlier != nil {
		return earlier, nil
	}
	for i, answer := range answers {
		if answer.GetResume() != nil {
			cmd.Stepwise = true
			return nil, nil
		}
		if answer.GetError() == nil {
			continue
		}
		// The share may have failed because another copy of this request succeeded.
		// Only the request's record can tell.
		refusal := proto.CloneOf(answer.Error)
		if refusal.Item != 0 {
			refusal.Item = shares[i].items[refusal.Item-1]
		}
		return c.Ranges.Write(ctx, inheritRequest(&peerpb.Command{Kind: peerpb.Command_REFUSE, Key: cmd.Key, Outcome: &peerpb.Result{Error: refusal}}, cmd))
	}
	// A home that lost its turn may have lost it to a copy of this request, which has committed.
	if home := answers[0]; kvpb.AsError(failure).GetCode() == kvpb.Error_NO_SPACE && home != aborted && home.GetStanding() != peerpb.Result_PREPARED {
		return nil, nil
	}
	return nil, failure
}
