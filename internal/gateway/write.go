package gateway

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/internal/cluster"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// ticketLifetime is how long a write that came without a ticket can be retried here.
	ticketLifetime = time.Minute
	// handOn is how long before its time, beside the max offset, a timed write goes
	// to its leader. Until then its caller can still withdraw it.
	handOn = 500 * time.Millisecond
)

func commandOf(req *kvpb.Request) (*peerpb.Command, *kvpb.WriteOptions) {
	switch put, del := req.Put, req.Delete; {
	case put != nil:
		return &peerpb.Command{
			Kind: peerpb.Command_PUT, Key: put.Key, Value: put.Value,
			IfAbsent: put.IfAbsent, IfVersion: put.IfVersion, At: put.At, Backfill: put.Backfill, TtlMs: put.TtlMs,
		}, put.Options
	case del != nil && del.Span == nil:
		return &peerpb.Command{Kind: peerpb.Command_DELETE, Key: del.Key, IfVersion: del.IfVersion}, del.Options
	case del != nil:
		return &peerpb.Command{Kind: peerpb.Command_DELETE_SPAN, Key: del.Span.Start, End: del.Span.End}, del.Options
	case req.Increment != nil:
		return &peerpb.Command{Kind: peerpb.Command_INCREMENT, Key: req.Increment.Key, Delta: req.Increment.Delta}, req.Increment.Options
	}
	return &peerpb.Command{Kind: peerpb.Command_COMMIT, Key: req.Import.Versions[0].Key, Versions: req.Import.Versions, Backfill: req.Import.Backfill}, req.Import.Options
}

func (c *call) write(cmd *peerpb.Command, options *kvpb.WriteOptions) (*kvpb.WriteResponse, error) {
	if err := c.joinSession(options.GetToken()); err != nil {
		return nil, err
	}
	if err := c.holdUntilNear(hlc.Timestamp(cmd.At)); err != nil {
		return nil, err
	}
	now, ticket := c.clock.Physical(), options.GetTicket()
	if ticket == nil {
		ticket = c.tickets.Take(max(now, hlc.Timestamp(cmd.At)).Add(ticketLifetime))
		defer c.tickets.Return(ticket)
	} else if ahead := hlc.Timestamp(ticket.Deadline).Sub(now); ahead > kvpb.ResultLifetime+c.clock.MaxOffset() {
		return nil, kvpb.Invalid("the ticket's deadline is %v ahead; the limit is %v", ahead, kvpb.ResultLifetime)
	}
	cmd.Fence = options.GetFence()
	if err := identify(cmd, ticket, options.GetRequestId()); err != nil {
		return nil, err
	}
	if cmd.Backfill {
		cmd.RetentionMs = cluster.Settings(c.peers.Record()).RetentionMs
	}

	result, err := c.replicate(cmd)
	if err != nil {
		return nil, err
	}
	stamp := hlc.Timestamp(result.Stamp)
	if result.Error != nil {
		refusal := proto.CloneOf(result.Error)
		if refusal.Token = c.sign(stamp); refusal.Code == kvpb.Error_CONFLICT {
			refusal.Retry = &kvpb.Transaction{Age: cmd.Age, Token: refusal.Token}
		}
		return nil, refusal
	}
	if cmd.Backfill {
		c.spread(cmd)
	}
	if options.GetStrict() {
		// Then every clock in service has passed the write.
		physical := func() (hlc.Timestamp, error) { return c.clock.Physical(), c.CheckService() }
		if err := c.sleepUntil(stamp.Add(c.clock.MaxOffset()), physical); err != nil {
			return nil, kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "%v", err)
		}
	}
	return &kvpb.WriteResponse{Timestamp: cmp.Or(cmd.At, result.Stamp), Token: c.sign(stamp), Deleted: result.Deleted, Value: result.Value}, nil
}

// spread gives the replicas a moment to apply a backfill. They answer reads of
// the past without asking anyone, so its writer could otherwise miss it.
func (c *call) spread(cmd *peerpb.Command) {
	keys := cmd.Footprint().Writes.Hull()
	req := &peerpb.RangeRequest{AwaitClosed: &peerpb.Read{Kind: peerpb.Read_SCAN, Start: keys.Start, End: keys.End, Timestamp: uint64(c.clock.Last())}}
	c.peers.CallAll(c.ctx, req)
	c.router.Store.Serve(c.ctx, req, true)
}

// holdUntilNear waits until a timed write may go to its leader. Whether its time
// has passed is for the range to say, which may have a record of it.
func (c *call) holdUntilNear(at hlc.Timestamp) error {
	if at == 0 {
		return nil
	}
	now, err := c.now()
	if err != nil {
		return err
	}
	// The caller may have counted the minute from a faster clock.
	if at.Sub(now) > kvpb.MaxAhead+c.clock.MaxOffset() {
		return kvpb.Errorf(kvpb.Error_TIMESTAMP_REFUSED, "%v is %v ahead of now, and a write can be at most %v ahead", at, at.Sub(now), kvpb.MaxAhead)
	}
	return c.sleepUntil(at.Add(-handOn-c.clock.MaxOffset()), c.now)
}

// identify names the request record that keeps the command's result. A ticket's
// name has 16 bytes and every other 32, so a user cannot choose a client's.
func identify(cmd *peerpb.Command, ticket *kvpb.Ticket, requestID string) error {
	if requestID == "" {
		cmd.Fingerprint = nil
		cmd.Record, cmd.Lane, cmd.Sequence, cmd.Deadline = ticket.Client, ticket.Lane, ticket.Sequence, ticket.Deadline
		return nil
	}
	name := recordName("request %s", requestID)
	request, err := cmd.MarshalVT()
	if cmd.Age != 0 {
		// Run again, a transaction may write other keys and values. So only what its
		// caller has put in the fingerprint counts, and the ID says which range keeps the record.
		request, cmd.Key = cmd.Fingerprint, name
	}
	fingerprint := sha256.Sum256(request)
	cmd.Record, cmd.Sequence, cmd.Deadline, cmd.Fingerprint = name, 1, ticket.Deadline, fingerprint[:16]
	return err
}

func recordName(format string, args ...any) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, format, args...))
	return sum[:]
}

// replicate returns a command's result. A large span goes in steps, each with a
// record of its own, so that a retry of the whole repeats none.
func (c *call) replicate(cmd *peerpb.Command) (*peerpb.Result, error) {
	if cmd.Fence == nil && cmd.Kind != peerpb.Command_COMMIT && cmd.Kind != peerpb.Command_DELETE_SPAN {
		return c.apply(cmd)
	}
	result, err := c.Coordinator().Commit(c.ctx, cmd)
	if err != nil {
		return nil, err
	}
	c.target, _ = c.router.Locate(c.ctx, state.Place{Space: c.space, Key: cmd.Key}, false) // it is only a hint
	for step := 1; len(result.Resume) > 0; step++ {
		next, err := c.Coordinator().Commit(c.ctx, &peerpb.Command{
			Kind: cmd.Kind, Key: result.Resume, End: cmd.End, Stepwise: true, Fence: cmd.Fence, Deadline: cmd.Deadline, Fingerprint: cmd.Fingerprint,
			Record: recordName("step %x %d %d %d", cmd.Record, cmd.Lane, cmd.Sequence, step), Sequence: 1,
		})
		if refusal := next.GetError(); refusal.GetCode() == kvpb.Error_FENCED {
			return &peerpb.Result{Stamp: next.Stamp, Error: &kvpb.Error{
				Code: refusal.Code, Recorded: true, Message: fmt.Sprintf("after %d keys were deleted, %v", result.Deleted, refusal),
			}}, nil
		}
		if err = cmp.Or(err, next.GetError().Err()); err != nil {
			return nil, kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "only the first %d keys are known to be deleted: %v", result.Deleted, err)
		}
		result = &peerpb.Result{Stamp: next.Stamp, Deleted: result.Deleted + next.Deleted, Resume: next.Resume}
	}
	return result, nil
}
