package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	defaultLockTTL = 10 * time.Second
	// A holder renews after a third of the TTL, and at least every longestRenewal, so
	// that it soon hears of a forced release.
	longestRenewal = 3 * time.Second
	// leaveTime is spent on giving up a place in a queue, which otherwise runs out.
	leaveTime = time.Second
)

// Fence names one grant of a lock. Each grant has a higher token than all before it,
// so other systems can fence with it too.
type Fence struct {
	Lock  string
	Token uint64
}

// String returns NAME:TOKEN.
func (f Fence) String() string { return fmt.Sprintf("%s:%d", f.Lock, f.Token) }

// ParseFence reads NAME:TOKEN.
func ParseFence(text string) (Fence, error) {
	name, digits, _ := strings.CutLast(text, ":")
	token, err := strconv.ParseUint(digits, 10, 64)
	if name == "" || err != nil || token == 0 {
		return Fence{}, invalid("a fence is a lock's name, a colon and a token from 1 up, and %q is not", text)
	}
	return Fence{name, token}, nil
}

// Lock is a grant that is renewed in the background until [Lock.Unlock].
type Lock struct {
	// Fence is for [Fenced], which makes sure that a holder who was paused writes nothing.
	Fence Fence

	client *Client
	req    *kvpb.LockRequest
	ctx    context.Context
	end    context.CancelCauseFunc
}

// Lock waits for a lock, in order of arrival, until ctx ends or [MaxWait] has passed. It
// then fails with [ErrConditionFailed] if others were still ahead. ctx has no effect on a
// lock that has been granted. It also takes [TTL], which is 10 s by default, [Owner], and
// [PageTimeout], which bounds each wait for the cluster to answer.
func (c *Client) Lock(ctx context.Context, name string, options ...Option) (*Lock, error) {
	s, err := c.gather("Lock", optTTL|optOwner|optMaxWait|optPageTimeout, options)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // it is only a label
	l := &Lock{client: c, req: &kvpb.LockRequest{
		Name: name, Id: make([]byte, kvpb.ClientIDBytes), TtlMs: cmp.Or(s.number(optTTL), uint64(defaultLockTTL.Milliseconds())),
		Owner: cmp.Or(s.owner, fmt.Sprintf("%s:%d", host, os.Getpid())),
	}}
	_, _ = rand.Read(l.req.Id) // never fails
	// The first call does not wait, so that it is known whether anyone is ahead.
	giveUp := time.Now().Add(time.Duration(cmp.Or(s.number(optMaxWait), math.MaxInt64)))
	for queued := false; ; queued, l.req.WaitMs = true, uint32(max(min(l.renewal(), time.Until(giveUp)).Milliseconds(), 1)) {
		sent := time.Now()
		token, err := l.ask(ctx, time.Duration(s.number(optPageTimeout)))
		if err == nil && token == 0 && time.Now().After(giveUp) || err != nil && queued && ctx.Err() != nil {
			err = newError(kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the lock %q is held by another", name), ctx.Err())
		}
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
				defer cancel()
				_ = l.leave(ctx) // or else its place runs out
			}
			return nil, err
		}
		// An answer that took so long may tell of a grant that has ended.
		if token != 0 && time.Since(sent) < 2*l.ttl()/3 {
			l.Fence, l.req.Token, l.req.WaitMs = Fence{name, token}, token, 0
			l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
			go l.renew(sent)
			return l, nil
		}
	}
}

func (l *Lock) ttl() time.Duration { return time.Duration(l.req.TtlMs) * time.Millisecond }

func (l *Lock) renewal() time.Duration { return min(l.ttl()/3, longestRenewal) }

// ask is safe to repeat, so it is retried as a read is.
func (l *Lock) ask(ctx context.Context, patience time.Duration) (token uint64, _ error) {
	x := exchange{req: kvpb.Request{Lock: l.req}}
	if err := x.req.Validate(); err != nil {
		return 0, newError(err)
	}
	way := call{router: l.client.router, patience: patience}
	err := way.run(ctx, func(n *node) (*kvpb.Error, error) { return way.send(ctx, n, &x) })
	return x.resp.Lock.GetToken(), err
}

// renew counts each lease from before it was asked for, so it ends here first.
func (l *Lock) renew(sent time.Time) {
	for rpc.Sleep(l.ctx, time.Until(sent.Add(l.renewal()))) == nil {
		ctx, cancel := context.WithDeadline(l.ctx, sent.Add(l.ttl()-l.ttl()/20))
		sent = time.Now()
		_, err := l.ask(ctx, 0)
		if cancel(); err != nil && !errors.Is(err, ErrFenced) {
			err = newError(kvpb.Errorf(kvpb.Error_FENCED, "the lock was not renewed within its TTL of %v: %v", l.ttl(), err))
		}
		if err != nil {
			l.end(err)
		}
	}
}

// Context ends when the lock is released, or lost. If it is lost, [context.Cause]
// matches [ErrFenced].
func (l *Lock) Context() context.Context { return l.ctx }

// Unlock releases the lock. It fails with [ErrFenced] if the grant had ended already.
func (l *Lock) Unlock(ctx context.Context) error {
	l.end(nil)
	return l.leave(ctx)
}

func (l *Lock) leave(ctx context.Context) error {
	return l.client.unlock(ctx, &kvpb.UnlockRequest{Name: l.req.Name, Id: l.req.Id, Token: l.req.Token})
}

// ForceUnlock ends a lock's grant, whoever has it. That one's fenced writes fail from then
// on, but it goes on working until its next renewal. A token other than 0 ends only that
// grant. It fails with [ErrConditionFailed] or [ErrFenced] if there is none.
func (c *Client) ForceUnlock(ctx context.Context, grant Fence) error {
	return c.unlock(ctx, &kvpb.UnlockRequest{Name: grant.Lock, Token: grant.Token, Force: true})
}

func (c *Client) unlock(ctx context.Context, req *kvpb.UnlockRequest) error {
	w := new(write)
	w.req.Unlock, req.Options = req, &w.options
	_, err := c.write(ctx, &settings{session: &c.session}, nil, w)
	return err
}

// Locks lists the locks that are held, by name.
func (c *Client) Locks(ctx context.Context) (held []*kvpb.HeldLock, _ error) {
	for after, more := "", true; more; more = after != "" {
		x := exchange{req: kvpb.Request{Locks: &kvpb.LocksRequest{After: after}}}
		if err := c.read(ctx, new(settings), nil, &x); err != nil {
			return nil, err
		}
		held, after = append(held, x.resp.Locks.GetLocks()...), x.resp.Locks.GetNext()
	}
	return held, nil
}
