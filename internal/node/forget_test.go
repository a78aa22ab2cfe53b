package node_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// stranded is a commit over two ranges that is resolved only at home, in the first.
// Nobody recovers it unasked.
type stranded struct {
	t       *testing.T
	n       *node.Node
	at      hlc.Timestamp
	attempt *peerpb.Attempt // of the share that is still locked
}

// strand has a node commit "new" to some keys. It returns once the node's replicas have
// closed the attempt's deadline, so that only the lock keeps the outcome from being forgotten.
func strand(t *testing.T, n *node.Node, keys ...string) *stranded {
	s := &stranded{t: t, n: n}
	result, done, err := commitThrough(deadline(t), n, keys, func(cmd *peerpb.Command, send sender) (*peerpb.Result, error) {
		switch home := string(cmd.Key) <= keys[0]; {
		case cmd.Prepares():
			cmd.Attempt.Deadline -= uint64(hlc.Timestamp(0).Add(10 * time.Second))
			if cmd.Attempt.GraceMs = 1e6; !home {
				s.attempt = cmd.Attempt
			}
		case !home && cmd.Outcome.GetStanding() == peerpb.Result_COMMITTED:
			return nil, errDead
		}
		return send(cmd)
	})
	done()
	check(err)
	s.at = hlc.Timestamp(result.Stamp)
	s.awaitClosed(n)
	return s
}

// awaitClosed waits until each replica on a node has closed a time past the deadline.
func (s *stranded) awaitClosed(n *node.Node) {
	nodetest.Eventually(s.t, "the deadline is closed", func() bool {
		return !slices.ContainsFunc(n.Replicas(), func(r *replica.Replica) bool { return r.Closed(nil) <= hlc.Timestamp(s.attempt.Deadline) })
	})
}

// kept has the node forget what it may, and reports whether a range that the node
// leads still knows of the commit.
func (s *stranded) kept(share *peerpb.Share) bool {
	ctx, gw := deadline(s.t), s.n.Gateway()
	check(gw.ForgetAttempts(ctx))
	answer, err := gw.Coordinator().Ranges.Write(ctx, &peerpb.Command{Kind: peerpb.Command_INQUIRE, Key: share.Span.Start, Attempt: s.attempt})
	if kvpb.AsError(cmp.Or(err, answer.GetError().Err())).GetCode() == kvpb.Error_OUTCOME_UNKNOWN {
		return false
	}
	if answer.GetStanding() != peerpb.Result_COMMITTED {
		s.t.Fatalf("asked about the commit, the range says %v, %v", answer, err)
	}
	return true
}

func (s *stranded) wantKept() {
	s.t.Helper()
	if !s.kept(s.attempt.Home) {
		s.t.Fatal("the outcome was forgotten while a share was locked")
	}
}

func (s *stranded) resolve() { check(s.n.Gateway().Coordinator().Recover(deadline(s.t), s.attempt)) }

func (s *stranded) awaitForgotten(share *peerpb.Share) {
	nodetest.Eventually(s.t, "the outcome is forgotten", func() bool { return !s.kept(share) })
}

// The outcome must outlive a share that is still locked, and no longer.
func TestOutcomesAreForgottenOnlyOnceEveryShareIsResolved(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 1)
	kv := through(t, c)
	must(kv.Split(deadline(t), "b"))
	commit := strand(t, c.Node(0), "a", "b")
	commit.wantKept()
	commit.resolve()
	wantValue(t, kv, "b", "new")
	commit.awaitForgotten(commit.attempt.Home)
}

func TestAnOutcomeIsKeptWhileALockedRangeIsOutOfReach(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 5)
	kv := through(t, c)
	must(kv.Split(ctx, "b"))
	// Then the first range keeps its majority without the second's nodes.
	var near, far []int
	nodetest.Eventually(t, "the two ranges share just one node", func() bool {
		ranges := must(kv.Ranges(ctx)).Ranges
		near, far = nil, nil
		for i := range 5 {
			if name := c.Config(i).Name; slices.Contains(ranges[len(ranges)-1].Replicas, name) {
				far = append(far, i)
			} else if slices.Contains(ranges[0].Replicas, name) {
				near = append(near, i)
			}
		}
		// A replica that has been moved away would still answer for its range.
		return len(near) == 2 && len(far) == 3 && len(ranges[0].Replicas) == 3 && !slices.ContainsFunc(near, func(i int) bool {
			return slices.ContainsFunc(c.Node(i).Replicas(), func(r *replica.Replica) bool { return string(r.Descriptor().Start) == "b" })
		})
	})
	must(kv.Transfer(ctx, "a", c.Config(near[0]).Name))
	commit := strand(t, c.Node(near[0]), "a", "b")
	commit.awaitClosed(c.Node(near[1]))
	isolateFar := func(isolate bool) {
		for _, i := range far {
			check(through(t, c, i).SetNetwork(ctx, isolate, 0))
		}
	}
	isolateFar(true)
	commit.wantKept()
	isolateFar(false)
	commit.resolve()
	wantValue(t, kv, "b", "new", client.At(commit.at))
}

func TestAWatchOnAFollowerWaitsForAResolutionThatTheOthersHaveForgotten(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, follower := through(t, c, 0), through(t, c, 2)
	lead(t, c, 0)
	carve(t, kv, "b", "n1")
	next := follow(t, follower, client.Span{})
	commit := strand(t, c.Node(0), "a", "b")
	commit.awaitClosed(c.Node(2))
	check(follower.SetNetwork(ctx, true, 0))
	commit.resolve()
	commit.awaitForgotten(commit.attempt.Home)
	commit.awaitForgotten(commit.attempt.Share)
	if !slices.ContainsFunc(c.Node(2).Replicas(), func(r *replica.Replica) bool { return len(r.Locks()) > 0 }) {
		t.Fatal("the follower has let go of the prepare")
	}
	later := must(kv.Put(ctx, "c", nil)).Timestamp
	check(follower.SetNetwork(ctx, false, 0))
	wantEvents(t, next, client.Event{Key: "a", Timestamp: commit.at}, client.Event{Key: "b", Timestamp: commit.at, Last: true}, client.Event{Key: "c", Timestamp: later, Last: true})
}
