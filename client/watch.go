package client

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// EventType says what an [Event] tells of.
type EventType string

// The types of event.
const (
	EventPut    EventType = "put"
	EventDelete EventType = "delete"
	EventExpire EventType = "expire"
	// EventProgress has only a timestamp, up to which everything has been yielded.
	EventProgress EventType = "progress"
)

var eventTypes = map[kvpb.Event_Type]EventType{kvpb.Event_PUT: EventPut, kvpb.Event_DELETE: EventDelete, kvpb.Event_EXPIRE: EventExpire}

// Event is a change to one key.
type Event struct {
	Type  EventType
	Key   string
	Value []byte
	// Timestamp is when it happened. The initial keys have the one that the watch began from.
	Timestamp hlc.Timestamp
	Expires   hlc.Timestamp
	// Last marks a timestamp's last event. After it, what has been yielded is a whole
	// snapshot, and a new watch may go on [From] its timestamp.
	Last bool
	// BackfilledTo, if not zero, is the timestamp in the past that was written at. If
	// Superseded, a later version hides that, so the key's current value has not changed.
	BackfilledTo hlc.Timestamp
	Superseded   bool
	// Version is the timestamp of the key's value, which [IfVersion] takes.
	Version hlc.Timestamp
}

// Watch yields every change to span once, in timestamp order, from now on, until ctx
// ends. It carries on by itself when nodes fail, and goes as slowly as the loop does.
// If the history that it needs has been collected, it ends with [ErrTimestampRefused].
//
// It takes [From], [Initial], [Progress], [WithSession], and [PageTimeout], which bounds
// the wait for its start.
func (c *Client) Watch(ctx context.Context, span Span, options ...Option) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		s, err := c.gather("Watch", optFrom|optInitial|optProgress|optSession|optPageTimeout, options)
		w := watcher{yield: yield, marks: s.has(optProgress), req: &kvpb.WatchRequest{
			Span: span.proto(), From: s.number(optFrom), Initial: s.has(optInitial), ProgressMs: uint32(s.number(optProgress)), Token: s.session.Token(),
		}}
		if problem := w.req.Validate(); err == nil && problem != nil {
			err = newError(problem)
		}
		// Each stream that got anywhere is followed by a new call, with retries of its own.
		for patience, resuming := time.Duration(s.number(optPageTimeout)), false; err == nil && !w.stopped; patience, resuming = 0, true {
			way := call{router: c.router, target: leader, key: w.req.Span.Start, patience: patience}
			err = way.run(ctx, func(n *node) (*kvpb.Error, error) {
				began, err := w.stream(ctx, n)
				if began && err != nil && kvpb.AsError(err).Retryable() && ctx.Err() == nil {
					c.router.failed(n)
					_ = rpc.Sleep(ctx, resumePause) // the next call reports the end of ctx
					return nil, nil
				}
				// Another node gave the timestamp, so it is this one's clock that is behind.
				if e := kvpb.AsError(err); resuming && e.GetCode() == kvpb.Error_TIMESTAMP_REFUSED && e.Oldest == 0 {
					return nil, kvpb.Unavailable("%s", e.Message)
				}
				return nil, err
			})
		}
		if err != nil && !w.stopped {
			yield(Event{}, err)
		}
	}
}

// watcher keeps its request ready to resume with.
type watcher struct {
	req     *kvpb.WatchRequest
	yield   func(Event, error) bool
	marks   bool
	stopped bool
}

// stream yields what one node sends, and reports whether that was anything.
func (w *watcher) stream(ctx context.Context, n *node) (began bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The batch stream checks the node's cluster, and drops the connection if the node freezes.
	if err := n.channel.Connect(ctx); err != nil {
		return false, err
	}
	stream, err := kvpb.NewKVClient(n.conn).Watch(ctx, w.req)
	var partial []*kvpb.Event // another node would send these again
	for err == nil && !w.stopped {
		var resp *kvpb.WatchResponse
		resp, err = stream.Recv()
		began = began || err == nil
		for _, e := range resp.GetEvents() {
			if partial = append(partial, e); e.Last || w.req.Initial {
				w.deliver(partial)
				partial = partial[:0]
			}
		}
		if through := resp.GetThrough(); through != 0 {
			w.req.From, w.req.Initial, w.req.AfterKey, w.req.Token = through, false, nil, ""
			if w.marks && len(resp.Events) == 0 && !w.stopped {
				w.stopped = !w.yield(Event{Type: EventProgress, Timestamp: hlc.Timestamp(through), Last: true}, nil)
			}
		}
	}
	return began, err
}

// resumePause keeps a watch that fails again and again from spinning.
const resumePause = 10 * time.Millisecond

func (w *watcher) deliver(events []*kvpb.Event) {
	for _, e := range events {
		if w.req.From = e.Timestamp; w.req.Initial {
			w.req.AfterKey = e.Key
		}
		w.stopped = w.stopped || !w.yield(Event{
			Type: eventTypes[e.Type], Key: string(e.Key), Value: slices.Clip(e.Value), Timestamp: hlc.Timestamp(e.Timestamp), Expires: hlc.Timestamp(e.Expires),
			Last: e.Last, BackfilledTo: hlc.Timestamp(e.BackfilledTo), Superseded: e.Superseded, Version: hlc.Timestamp(cmp.Or(e.Version, e.BackfilledTo, e.Timestamp)),
		}, nil)
	}
}
