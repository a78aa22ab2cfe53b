package txn

import (
	"context"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Recover ends an attempt that has a prepared share, whether or not its
// coordinator is still at work. Any number of nodes may do so at once.
func (c *Coordinator) Recover(ctx context.Context, attempt *peerpb.Attempt) error {
	inquire := func(share *peerpb.Share) (*peerpb.Result, error) {
		return c.Ranges.Write(ctx, &peerpb.Command{Kind: peerpb.Command_INQUIRE, System: share.System, Key: share.Span.Start, Attempt: name(attempt)})
	}
	home, err := inquire(attempt.Home)
	if err != nil {
		return err
	}
	shares, answers := []*peerpb.Share{attempt.Share}, []*peerpb.Result{home}
	if home.Standing == peerpb.Result_PREPARED {
		shares, answers = append([]*peerpb.Share{attempt.Home}, home.Others...), append(answers, make([]*peerpb.Result, len(home.Others))...)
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

func (c *Coordinator) resolve(ctx context.Context, attempt *peerpb.Attempt, shares []*peerpb.Share, outcome *peerpb.Result) error {
	return c.Workers.Each(len(shares), fanOut, func(i int) error { return Deliver(ctx, c.Ranges, resolution(attempt, shares[i], outcome)) })
}

func resolution(attempt *peerpb.Attempt, share *peerpb.Share, outcome *peerpb.Result) *peerpb.Command {
	return &peerpb.Command{Kind: peerpb.Command_RESOLVE, System: share.System, Key: share.Span.Start, End: share.Span.End, Attempt: name(attempt), Outcome: outcome}
}

// Deliver takes a RESOLVE to every range that its share has come to lie in.
func Deliver(ctx context.Context, ranges Ranges, cmd *peerpb.Command) error {
	for {
		result, err := ranges.Write(ctx, cmd)
		if len(result.GetResume()) == 0 {
			return err
		}
		cmd = resolution(cmd.Attempt, &peerpb.Share{Span: &kvpb.Span{Start: result.Resume, End: cmd.End}, System: cmd.System}, cmd.Outcome)
	}
}

// name returns just what identifies an attempt.
func name(a *peerpb.Attempt) *peerpb.Attempt { return &peerpb.Attempt{Id: a.Id, Deadline: a.Deadline} }
