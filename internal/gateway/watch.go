package gateway

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/feed"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// A round renews the hold on its history, which lasts for at least 30 s.
	defaultProgress = 25 * time.Second
	leastProgress   = 10 * time.Millisecond
	// A round reads leastRound bytes of events, and up to mostRound for a watch that is
	// behind and whose consumer takes each round within quickSend.
	leastRound = 256 << 10
	mostRound  = 8 << 20
	quickSend  = time.Second
	// maxCatchingUp bounds, for all of a node's watches, what their rounds take above the least.
	maxCatchingUp = 128 << 20
	// maxAwaiting bounds the calls that wait on other nodes for this one's watches.
	// Past it, watches look again every pollInterval.
	maxAwaiting  = 2048
	pollInterval = 250 * time.Millisecond
)

// watch goes in rounds. Each asks every range for its events after the cursor, as far
// as they are final, and delivers those up to the lowest such timestamp. It keeps no
// other state, so splits, new leaders and snapshots need no handling. Being told of
// changes times the rounds, and spares those of an idle watch a search on disk.
type watch struct {
	*call
	keys   kvpb.Spans
	send   func(*kvpb.WatchResponse) error
	cursor hlc.Timestamp
	budget int
	// stride, unless 0, is about as much time as fills a round. A watch that is far behind
	// asks for no more, so that later blocks on disk are skipped.
	stride   hlc.Timestamp
	answered time.Time
	// idle fires after progress without an answer.
	idle     *time.Timer
	progress time.Duration

	sub     *feed.Subscription
	waiting sync.Map // the starts of the other nodes' pieces that are being waited on
}

// Watch serves a watch until it fails or ctx ends.
func (g *Gateway) Watch(ctx context.Context, req *kvpb.WatchRequest, send func(*kvpb.WatchResponse) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := &watch{call: g.patient(ctx, state.UserSpace), send: send, cursor: hlc.Timestamp(req.From), budget: leastRound}
	if err := cmp.Or(req.Validate(), g.CheckService()); err != nil {
		return err
	}
	w.keys = kvpb.Union(kvpb.Spans{cmp.Or(req.Span, new(kvpb.Span))})
	if len(w.keys) == 0 {
		return kvpb.Invalid("the span is empty")
	}
	var cancel func()
	w.sub, cancel = g.router.Store.Hub.Subscribe(w.keys[0])
	defer cancel()
	if err := w.start(req); err != nil {
		return err
	}
	w.answered = time.Now()
	w.progress = min(max(cmp.Or(time.Duration(req.ProgressMs)*time.Millisecond, defaultProgress), leastProgress), defaultProgress)
	w.idle = time.NewTimer(w.progress/2 + rand.N(w.progress/2)) // watches that begin together drift apart
	defer w.idle.Stop()
	for {
		var err error
		select {
		case <-w.sub.News:
			for due := w.sub.Due(); w.cursor < due && err == nil; {
				err = w.round(due, true)
			}
		case <-w.idle.C:
			// Asking for no early beat keeps an idle watch cheap.
			if err = w.round(g.clock.Last(), false); w.stride != 0 {
				w.sub.Tell(g.clock.Last())
			}
		case <-ctx.Done():
			err = kvpb.Unavailable("%v", ctx.Err())
		}
		if err != nil {
			return err
		}
	}
}

// start fixes the cursor, and sends the initial keys.
func (w *watch) start(req *kvpb.WatchRequest) error {
	if err := cmp.Or(w.joinSession(req.Token), w.reach(w.cursor)); err != nil {
		return err
	}
	if w.cursor == 0 {
		rd, err := w.begin(nil, nil, 0, nil)
		if err == nil {
			err = rd.observe(w.keys, 0)
		}
		if err != nil {
			return err
		}
		w.cursor = rd.snapshot.Timestamp
	}
	if req.Initial {
		if err := w.sendInitial(req.AfterKey); err != nil {
			return err
		}
	}
	// Once the caller has had an answer, no new write may land at or below the cursor.
	err := w.across(w.keys, func(read *peerpb.Read) { read.Kind = peerpb.Read_OBSERVE }, nil)
	if err != nil {
		return err
	}
	w.sub.Tell(w.clock.Last())
	return w.send(&kvpb.WatchResponse{Through: uint64(w.cursor)})
}

func (w *watch) sendInitial(after []byte) error {
	span := w.keys[0]
	if len(after) > 0 {
		span = &kvpb.Span{Start: kvpb.After(after), End: span.End}
	}
	var held []*kvpb.Event // until it is known which is the last
	for scan, more := (&kvpb.ScanRequest{Span: span, Transaction: &kvpb.Transaction{Timestamp: uint64(w.cursor)}}), !span.Empty(); more; {
		page, err := w.scan(scan)
		if err == nil && len(page.Versions) > 0 && len(held) > 0 {
			err, held = w.send(&kvpb.WatchResponse{Events: held}), nil
		}
		if err != nil {
			return err
		}
		for _, v := range page.Versions {
			held = append(held, &kvpb.Event{Key: v.Key, Value: v.Value, Timestamp: uint64(w.cursor), Version: v.Timestamp, Expires: v.Expires})
		}
		scan.Cursor, more = page.Cursor, len(page.Cursor) > 0
	}
	if len(held) == 0 {
		return nil
	}
	held[len(held)-1].Last = true
	return w.send(&kvpb.WatchResponse{Events: held, Through: uint64(w.cursor)})
}

// round moves the cursor towards to. With urgent, it waits a little for that to be final.
func (w *watch) round(to hlc.Timestamp, urgent bool) error {
	w.router.Store.InUse.Hold(w.cursor)
	if w.stride != 0 && to > w.cursor+w.stride {
		to = w.cursor + w.stride
	} else {
		w.stride = 0
	}
	if extra := int64(w.budget - leastRound); w.catchingUp.TryAcquire(extra) {
		defer w.catchingUp.Release(extra)
	} else {
		w.budget = leastRound
	}
	all, err := w.gather(to, urgent)
	if err != nil {
		return err
	}
	from := w.cursor
	if w.cursor = max(from, hlc.Timestamp(all.Timestamp)); w.cursor == from && urgent { // a range waits for a leader, or for a lock
		return rpc.Sleep(w.ctx, leastProgress)
	}
	began := time.Now()
	if len(all.Events) > 0 || !urgent || began.Sub(w.answered) >= w.progress {
		err, w.answered = w.deliver(all.Events), began
		w.idle.Reset(w.progress)
	}
	switch {
	case !all.Partial && w.stride == 0:
		w.budget = leastRound
	case !all.Partial:
		w.stride *= 2
	case time.Since(began) < quickSend:
		w.budget, w.stride = min(2*w.budget, mostRound), 2*(w.cursor-from)
	default:
		w.budget, w.stride = leastRound, w.cursor-from
	}
	return err
}

// gather returns the events of all ranges after the cursor, up to the page's timestamp.
func (w *watch) gather(to hlc.Timestamp, urgent bool) (*peerpb.Page, error) {
	pieces, err := w.pieces(w.keys)
	if err = cmp.Or(w.CheckService(), err); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	all := &peerpb.Page{Timestamp: uint64(to)}
	return all, w.each(len(pieces), func(c *call, i int) error {
		for start, more := pieces[i].Start, true; more; {
			page, err := w.changes(c, &peerpb.Read{
				Kind: peerpb.Read_CHANGES, Start: start, End: pieces[i].End,
				From: uint64(w.cursor), Timestamp: uint64(to), Strict: urgent, MaxItems: uint64(max(w.budget/len(pieces), 1)),
			})
			if err != nil {
				return err
			}
			mu.Lock()
			all.Timestamp, all.Partial = min(all.Timestamp, page.Timestamp), all.Partial || page.Partial
			all.Events = slices.DeleteFunc(append(all.Events, page.Events...), func(e *kvpb.Event) bool { return e.Timestamp > all.Timestamp })
			mu.Unlock()
			start, more = page.Next.GetKey(), page.Next != nil
		}
		return nil
	})
}

// changes reads from this node's replica or, if that is missing or stuck, the leader's.
func (w *watch) changes(c *call, read *peerpb.Read) (*peerpb.Page, error) {
	place := state.PlaceOf(c.space, read)
	if r := c.router.Store.Holding(place); r != nil && r.Leader() != 0 {
		page, err := r.Changes(c.ctx, read, w.sub)
		if err == nil && (page.Timestamp > read.From || c.monitor.Age(w.cursor) < time.Second) {
			return page, nil
		}
	}
	resp, err := c.send(place, &peerpb.RangeRequest{Read: read})
	if err != nil {
		return nil, err
	}
	w.await(place, read.End, resp.Page.Timestamp)
	return resp.Page, nil
}

// await has the watch told of the next change in a piece that another node serves.
func (w *watch) await(place state.Place, end []byte, after uint64) {
	if _, already := w.waiting.LoadOrStore(string(place.Key), nil); already {
		return
	}
	c := w.patient(w.ctx, place.Space)
	w.workers.Go(func() {
		var due hlc.Timestamp
		select {
		case w.awaiting <- struct{}{}:
			for due == 0 && w.ctx.Err() == nil {
				resp, err := c.send(place, &peerpb.RangeRequest{Read: &peerpb.Read{Kind: peerpb.Read_AWAIT, Start: place.Key, End: end, From: after}})
				if due = hlc.Timestamp(resp.GetPage().GetTimestamp()); err != nil {
					break
				}
			}
			<-w.awaiting
		default:
			_ = rpc.Sleep(w.ctx, pollInterval) // if the watch has ended, nobody listens
		}
		// The round that this causes begins the next wait.
		w.waiting.Delete(string(place.Key))
		now, _ := w.clock.Now() // a node that is out of service ends its watches anyway
		w.sub.Tell(max(due, now))
	})
}

// deliver sends the events up to the cursor, in answers that a stock client can take.
func (w *watch) deliver(events []*kvpb.Event) error {
	slices.SortStableFunc(events, func(a, b *kvpb.Event) int {
		return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), bytes.Compare(a.Key, b.Key))
	})
	resp, size := new(kvpb.WatchResponse), 0
	for i, e := range events {
		if size += e.SizeVT(); size > answerBytes && len(resp.Events) > 0 {
			if err := w.send(resp); err != nil {
				return err
			}
			resp, size = new(kvpb.WatchResponse), e.SizeVT()
		}
		if e.Last = i == len(events)-1 || events[i+1].Timestamp != e.Timestamp; e.Last {
			resp.Through = e.Timestamp
		}
		resp.Events = append(resp.Events, e)
	}
	resp.Through = uint64(w.cursor)
	return w.send(resp)
}
