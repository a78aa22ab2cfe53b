package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// target says which node a call would best go to.
type target uint8

const (
	anyEndpoint target = iota
	leader             // of the call's key
	nearest
	nearestOnly // and it must not pass the call on
)

// call is one request's way through its attempts.
type call struct {
	router   *router
	target   target
	key      []byte
	write    bool
	patience time.Duration // as in [rpc.Retry]

	last     *node
	refusers []*node // the endpoints that it is no use asking again
	foreign  bool    // one of them is of another cluster
}

// attempt tries a call on one node. It returns the node's own refusal apart from
// a failure to get any answer.
type attempt func(*node) (refusal *kvpb.Error, err error)

// run makes attempts until one settles the call. Its error is an *Error.
func (c *call) run(ctx context.Context, try attempt) error {
	if err := ctx.Err(); err != nil {
		return newError(kvpb.Unavailable("%v", err), err)
	}
	var refusedByAll *kvpb.Error
	err := rpc.Retry(ctx, c.write, c.patience, func() error {
		if c.router.closed.Load() {
			return kvpb.Invalid("the client is closed")
		}
		c.last = c.pick()
		failure, err := try(c.last)
		answered := err == nil
		if !answered {
			failure = kvpb.AsError(err)
		}
		switch {
		case failure == nil:
			return nil
		case failure.Code == kvpb.Error_WRONG_CLUSTER:
			c.router.failed(c.last)
			if !c.refusedBy(c.last) {
				c.foreign = true
				return kvpb.Unavailable("%s", failure.Message)
			}
		case !failure.Retryable():
		case answered && c.target == nearestOnly:
			// The node is well, and may have the data for the next call.
			if c.refusedBy(c.last) {
				refusedByAll = kvpb.Unavailable("%s", failure.Message)
				return nil
			}
		case !errors.Is(ctx.Err(), context.Canceled):
			c.router.failed(c.last)
		}
		return failure
	})
	switch {
	case refusedByAll != nil:
		return newError(refusedByAll)
	case err != nil:
		return c.explain(ctx, kvpb.AsError(err))
	}
	return nil
}

func (c *call) pick() *node {
	switch {
	case c.target == nearestOnly && c.last != nil:
		return c.router.after(c.last)
	case c.target == nearestOnly, c.target == nearest && c.last == nil:
		return c.router.nearest()
	case c.target == leader:
		return c.router.leader(c.key)
	}
	// A retry must not go back to a nearer node that passes probes yet fails calls.
	return c.router.current()
}

// refusedBy notes n's refusal, and reports whether every endpoint has now refused.
func (c *call) refusedBy(n *node) bool {
	if slices.Contains(c.router.endpoints, n) && !slices.Contains(c.refusers, n) {
		c.refusers = append(c.refusers, n)
	}
	return len(c.refusers) == len(c.router.endpoints)
}

// explain adds to a call's last failure what made the retries end there.
func (c *call) explain(ctx context.Context, failure *kvpb.Error) error {
	if !failure.Retryable() {
		return newError(failure)
	}
	var causes []error
	if c.foreign {
		causes = append(causes, ErrWrongCluster)
	}
	if err := ctx.Err(); err != nil {
		causes = append(causes, err)
	} else if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < time.Second {
		// A write stops just short of its deadline, so as to know its outcome.
		causes = append(causes, context.DeadlineExceeded)
	}
	return newError(failure, causes...)
}

// exchange is a request with room for its response, so they are allocated as one.
type exchange struct {
	req  kvpb.Request
	resp kvpb.Response
}

// send makes one attempt at x.
func (c *call) send(ctx context.Context, n *node, x *exchange) (*kvpb.Error, error) {
	x.resp = kvpb.Response{}
	if err := n.channel.Call(ctx, &x.req, &x.resp); err != nil {
		return nil, err
	}
	if x.resp.Route != nil {
		c.router.learn(x.resp.Route)
	}
	return x.resp.Error, nil
}
