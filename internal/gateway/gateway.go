// Package gateway serves the public KV API on the node that a client has reached.
// It gives a read its timestamp and a write its ticket, takes each to the right
// replica, and signs the session token of the answer. Unary calls and the batch
// stream both come through [Gateway.Do].
package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/routing"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Patience is how long a call is retried here while its range is unavailable.
type Patience time.Duration

const (
	// Hurried waits for nothing at all: the call is answered at once, or not begun.
	Hurried Patience = 0
	// Brief suits a client that retries by itself, and may know a better node.
	Brief = Patience(20 * time.Millisecond)
	// Patient outlasts an election, for a plain gRPC client.
	Patient = Patience(5 * time.Second)

	// fanOut bounds the reads that one call has under way.
	fanOut = 32
)

// Gateway is one node's.
type Gateway struct {
	router     *routing.Router
	peers      *cluster.Peers
	monitor    *hlc.Monitor
	clock      *hlc.Clock
	tickets    rpc.Tickets
	keys       keyrings
	life       context.Context
	workers    *rpc.Workers
	catchingUp *semaphore.Weighted // see maxCatchingUp
	awaiting   chan struct{}       // see maxAwaiting
	later      chan struct{}       // see maxLater
}

// New returns a gateway, whose background work ends with life.
func New(life context.Context, router *routing.Router, monitor *hlc.Monitor) *Gateway {
	return &Gateway{
		router: router, peers: router.Peers, monitor: monitor, clock: monitor.Clock(),
		life: life, workers: rpc.NewWorkers(life), catchingUp: semaphore.NewWeighted(maxCatchingUp),
		awaiting: make(chan struct{}, maxAwaiting), later: make(chan struct{}, maxLater),
	}
}

// call is one request on its way.
type call struct {
	*Gateway
	ctx      context.Context
	patience Patience
	space    mvcc.Space
	// floor is the session's timestamp, which this node's clock has passed.
	floor hlc.Timestamp
	// localOnly forbids passing the request on.
	localOnly bool
	// threshold is the highest of the ranges that it has read.
	threshold uint64
	// target is the last leader that was asked.
	target routing.Target
}

// Do answers a request. If patience is Hurried and that would mean waiting, it
// returns nil.
func (g *Gateway) Do(ctx context.Context, req *kvpb.Request, patience Patience) *kvpb.Response {
	if patience == Hurried && !req.Reads() {
		return nil
	}
	c := call{Gateway: g, ctx: ctx, patience: patience, space: state.UserSpace}
	resp := new(kvpb.Response)
	err := c.dispatch(req, resp)
	if err != nil && errors.Is(err, replica.ErrWouldWait) {
		return nil
	}
	if e := kvpb.AsError(err); e != nil {
		// A transaction that reads the present can begin again.
		t := cmp.Or(req.GetMany.GetTransaction(), req.Scan.GetTransaction())
		if e.Oldest != 0 && t != nil && req.GetMany.GetOptions().GetAt()|req.Scan.GetOptions().GetAt() == 0 {
			e = &kvpb.Error{Code: kvpb.Error_CONFLICT, Message: e.Message, Retry: &kvpb.Transaction{Age: t.Age}}
		}
		return &kvpb.Response{Error: e}
	}
	if t := c.target; t.Leader != 0 && t.Leader != g.peers.ID && c.space == state.UserSpace {
		resp.Route = &kvpb.Route{Span: &kvpb.Span{Start: t.Range.Start, End: t.Range.End}, Address: g.peers.Address(t.Leader)}
	}
	return resp
}

func (c *call) dispatch(req *kvpb.Request, resp *kvpb.Response) (err error) {
	if err := req.Validate(); err != nil {
		return err
	}
	if err := c.CheckService(); err != nil {
		return err
	}
	switch {
	case req.Get != nil:
		resp.Get, err = c.get(req.Get)
	case req.GetMany != nil:
		resp.GetMany, err = c.getMany(req.GetMany)
	case req.Commit != nil:
		resp.Write, err = c.commit(req.Commit)
	case req.Scan != nil:
		resp.Scan, err = c.scan(req.Scan)
	case req.History != nil:
		resp.History, err = c.history(req.History)
	case req.Diff != nil:
		resp.History, err = c.diff(req.Diff)
	case req.Revert != nil:
		resp.Write, err = c.revert(req.Revert)
	case req.Lock != nil:
		resp.Lock, err = c.lock(req.Lock)
	case req.Unlock != nil:
		resp.Write, err = c.unlock(req.Unlock)
	case req.Locks != nil:
		resp.Locks, err = c.locks(req.Locks)
	case req.Now != nil:
		resp.Now, err = c.clusterNow()
	default:
		resp.Write, err = c.write(commandOf(req))
	}
	return err
}

// CheckService returns the reason why the node refuses clients, if it does.
func (g *Gateway) CheckService() error {
	if status := g.monitor.Status(); !status.State.InService() {
		return OutOfService(g.peers.Name(g.peers.ID), status)
	}
	if g.monitor.Lagging() {
		return kvpb.Unavailable("%s has yet to check its clock, which has jumped ahead", g.peers.Name(g.peers.ID))
	}
	return nil
}

// OutOfService is a node's refusal of a client.
func OutOfService(node string, status hlc.Status) error {
	return kvpb.Unavailable("%s is out of service (%v): %s", node, status.State, status.Reason)
}

func (g *Gateway) now() (hlc.Timestamp, error) {
	now, err := g.clock.Now()
	if err != nil {
		return 0, kvpb.Unavailable("%s: %v", g.peers.Name(g.peers.ID), err)
	}
	return now, nil
}

// clusterNow hears from the other nodes first, so that the answer is above a
// write that was just acknowledged through a faster clock. It then tells them, so
// that a watch from the answer has the next write through a slower one.
func (c *call) clusterNow() (*kvpb.NowResponse, error) {
	c.peers.CallAll(c.ctx, &peerpb.RangeRequest{})
	now, err := c.now()
	c.peers.CallAll(c.ctx, &peerpb.RangeRequest{})
	return &kvpb.NowResponse{Timestamp: uint64(now)}, err
}

// reach waits until this node's clock has passed a timestamp that a client chose.
// Nothing unsigned may move the clock.
func (c *call) reach(ts hlc.Timestamp) error {
	if ts <= c.clock.Last() {
		return nil
	}
	if now, maxOffset := c.clock.Physical(), c.clock.MaxOffset(); ts.Sub(now) > maxOffset {
		return kvpb.Errorf(kvpb.Error_TIMESTAMP_REFUSED, "%v is %v ahead of now, and a read waits for at most the max offset, %v", ts, ts.Sub(now), maxOffset)
	}
	return c.sleepUntil(ts, c.now)
}

// sleepUntil waits until a clock has passed ts.
func (c *call) sleepUntil(ts hlc.Timestamp, clock func() (hlc.Timestamp, error)) error {
	for {
		now, err := clock()
		if err != nil || now > ts {
			return err
		}
		if c.patience == Hurried {
			return replica.ErrWouldWait
		}
		// In short steps, since a message may move the clock.
		if err := rpc.Sleep(c.ctx, min(ts.Sub(now)+time.Millisecond, 20*time.Millisecond)); err != nil {
			return kvpb.Unavailable("waiting until %v: %v", ts, err)
		}
	}
}

// send has the leader of a place's range serve a request.
func (c *call) send(place state.Place, req *peerpb.RangeRequest) (resp *peerpb.RangeResponse, err error) {
	if c.patience == Hurried {
		if resp, c.target, err = c.router.Send(c.ctx, place, req, routing.AtOnce); err != nil {
			return nil, replica.ErrWouldWait // whatever it was, a patient call deals with it
		}
		return resp, nil
	}
	reach := routing.Anywhere
	if c.localOnly {
		reach = routing.Here
	}
	err = rpc.Retry(c.ctx, req.Write != nil, time.Duration(c.patience), func() (err error) {
		if resp, c.target, err = c.router.Send(c.ctx, place, req, reach); err != nil {
			return err
		}
		// A refusal that was not recorded is the range's, not the command's.
		if refusal := resp.Result.GetError(); refusal != nil && !refusal.Recorded && resp.Result.Standing == peerpb.Result_NONE {
			return refusal
		}
		return nil
	})
	return resp, err
}

// bounds returns those of the range that is thought to hold a key.
func (c *call) bounds(key []byte) (*kvpb.Span, error) {
	var t routing.Target
	locate := func() (err error) {
		t, err = c.router.Locate(c.ctx, state.Place{Space: c.space, Key: key}, c.patience != Hurried)
		return err
	}
	switch {
	case locate() == nil:
	case c.patience == Hurried:
		return nil, replica.ErrWouldWait
	default:
		if err := rpc.Retry(c.ctx, false, time.Duration(c.patience), locate); err != nil {
			return nil, err
		}
	}
	return t.Range.Span(), nil
}

// each calls do for 0 to n-1, at the same time where that can save any. The call's
// target is then that of the first.
func (c *call) each(n int, do func(c *call, i int) error) error {
	before := *c
	one := func(i int) error {
		if i == 0 {
			return do(c, i)
		}
		return do(new(before), i)
	}
	if c.patience != Hurried && n > 1 {
		return c.workers.Each(n, fanOut, one)
	}
	for i := n - 1; i >= 0; i-- { // the client came here for the first, so it is the least likely to fail
		if err := one(i); err != nil {
			return err
		}
	}
	return nil
}
