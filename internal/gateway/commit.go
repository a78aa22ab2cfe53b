package gateway

import (
	"cmp"
	"context"

	"github.com/tidemark-kv/tidemark/mvcc"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

// maxLater bounds the resolves that are being retried in the background.
const maxLater = 4096

func (c *call) commit(req *kvpb.CommitRequest) (*kvpb.WriteResponse, error) {
	t := req.Transaction
	snapshot := hlc.Timestamp(t.GetTimestamp())
	if err := c.joinSession(t.GetToken()); err != nil {
		return nil, err
	}
	if err := c.reach(snapshot); err != nil {
		return nil, err
	}
	cmd := &peerpb.Command{
		Kind: peerpb.Command_COMMIT, Versions: req.Writes, Conditions: req.Conditions,
		Snapshot: uint64(snapshot), Reads: kvpb.Union(t.GetReads()),
	}
	if t != nil {
		cmd.Age = cmp.Or(t.Age, uint64(c.clock.Last()))
	}
	switch {
	case len(req.Writes) > 0:
		cmd.Key = req.Writes[0].Key
	case len(req.Conditions) > 0:
		cmd.Key = req.Conditions[0].Key
	case t == nil:
		return nil, kvpb.Invalid("the commit has no writes, no conditions and no transaction")
	case req.Options.GetRequestId() != "":
		none := kvpb.Errorf(kvpb.Error_CONFLICT, "no transaction has committed under the request ID")
		return c.write(&peerpb.Command{Kind: peerpb.Command_REFUSE, Age: cmd.Age, Outcome: &peerpb.Result{Error: none}}, &kvpb.WriteOptions{
			RequestId: req.Options.RequestId, Token: req.Options.Token, Ticket: req.Options.Ticket, Strict: req.Options.Strict,
		})
	default:
		err := c.across(reserved(t), func(read *peerpb.Read) { read.Kind, read.Age = peerpb.Read_RELEASE, t.Age }, nil)
		return &kvpb.WriteResponse{Timestamp: t.Timestamp, Token: c.sign(snapshot)}, err
	}
	if snapshot != 0 {
		latest := snapshot.Add(kvpb.MaxTransactionTime)
		if deadline := min(cmp.Or(hlc.Timestamp(t.Deadline), latest), latest); c.clock.Last() > deadline {
			return nil, kvpb.Errorf(kvpb.Error_TIMESTAMP_REFUSED, "the transaction's deadline, %v, has passed; one may take at most %v", deadline, kvpb.MaxTransactionTime)
		}
	}
	return c.write(cmd, req.Options)
}

// Coordinator returns one for users' writes.
func (g *Gateway) Coordinator() *txn.Coordinator {
	return &txn.Coordinator{Ranges: commitRanges{g}, Workers: g.workers, Now: g.now}
}

// ResolveLater delivers a RESOLVE in the background. If too many are under way it
// does nothing, and the share's leader recovers it.
func (g *Gateway) ResolveLater(cmd *peerpb.Command) {
	select {
	case g.later <- struct{}{}:
		g.workers.Go(func() {
			_ = txn.Deliver(g.life, commitRanges{g}, cmd) // likewise
			<-g.later
		})
	default:
	}
}

// commitRanges is patient whoever the caller is, since a commit that is given up
// halfway leaves its locks to be recovered.
type commitRanges struct{ *Gateway }

func spaceOf(cmd *peerpb.Command) mvcc.Space {
	if cmd.System {
		return state.SystemSpace
	}
	return state.UserSpace
}

func (r commitRanges) Bounds(ctx context.Context, key []byte) (*kvpb.Span, error) {
	return r.patient(ctx, state.UserSpace).bounds(key)
}

func (r commitRanges) Write(ctx context.Context, cmd *peerpb.Command) (*peerpb.Result, error) {
	return r.patient(ctx, spaceOf(cmd)).apply(cmd)
}

func (r commitRanges) Post(cmd *peerpb.Command) {
	if !r.router.Post(state.Place{Space: spaceOf(cmd), Key: cmd.Key}, cmd) {
		r.ResolveLater(cmd)
	}
}
