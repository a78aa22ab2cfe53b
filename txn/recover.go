package txn

import (
	"context"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Recover ends an attempt that has a prepared share, whether or not its
// coordinator is still at work. Any number of nodes may do so at once.
func (c *Coordinator) Recover(ctx context.Context, attempt *peerpb.Attempt) error {
	inquire := func(share *kvpb.Span) (*peerpb.Result, error) {
		return c.Ranges.Write(ctx, &peerpb.Command{Kind: peerpb.Command_INQUIRE, Key: share.Start, Attempt: name(attempt)})
	}
	home, err := inquire(attempt.Home)
	if err != nil {
		return err
	}
	shares, answers := []*kvpb.Span{attempt.Share}, []*peerpb.Result{home}
	if home.Standing == peerpb.Result_PREPARED {
		shares, answers = append([]*kvpb.Span{attempt.Home}, home.Others...), append(answers, make([]*peerpb.Result, len(home.Others))...)
		err = c.Workers.Each(len(home.Others), fanOut, func(i int) (err error) {
			answers[i+1], err = inquire(home.Others[i])
			return err
		})
	}
	outcome := Decide(answers)
	if outcome == nil {
		return kvpb.Unavailable("not every range answered: %v", err)
	}
	return c.resolve(ctx, attempt, shares, outcome)
}

// resolve tells shares of their outcome, in every range that they have come to lie in.
func (c *Coordinator) resolve(ctx context.Context, attempt *peerpb.Attempt, shares []*kvpb.Span, outcome *peerpb.Result) error {
	return c.Workers.Each(len(shares), fanOut, func(i int) (err error) {
		for key, more := shares[i].Start, true; more; more = len(key) > 0 {
			var result *peerpb.Result
			result, err = c.Ranges.Write(ctx, &peerpb.Command{
				Kind: peerpb.Command_RESOLVE, Key: key, End: shares[i].End, Attempt: name(attempt), Outcome: outcome,
			})
			key = result.GetResume()
		}
		return err
	})
}

// name returns just what identifies an attempt.
func name(a *peerpb.Attempt) *peerpb.Attempt { return &peerpb.Attempt{Id: a.Id, Deadline: a.Deadline} }
