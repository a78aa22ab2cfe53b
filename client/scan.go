package client

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Version is a value that a key has had, or its deletion.
type Version struct {
	Key       string
	Value     []byte
	Timestamp hlc.Timestamp
	Deleted   bool
	// BackfilledAt, if not zero, is when the version was written into the past.
	// Import ignores it.
	BackfilledAt hlc.Timestamp
	// Expires, if not zero, is when the value turns into a deletion.
	Expires hlc.Timestamp
	// TTL may stand for Expires in a write. It counts from the version's timestamp.
	TTL time.Duration
}

func newItem(key string, v *kvpb.Version, info *ReadInfo) Item {
	return Item{key, slices.Clip(v.Value), hlc.Timestamp(v.Timestamp), hlc.Timestamp(v.Expires), *info}
}

// Scan yields the keys of span in order, all as of one timestamp, and fetches
// them a page at a time. An error is the last thing that it yields. It also takes
// [Limit], [Reverse], [KeysOnly] and [PageTimeout].
func (c *Client) Scan(ctx context.Context, span Span, options ...ReadOption) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		s, err := c.gather("Scan", anyRead|optLimit|optReverse|optKeysOnly|optPageTimeout, options)
		if err == nil {
			err = c.scan(ctx, &s, span, func(item Item) bool { return yield(item, nil) })
		}
		if err != nil {
			yield(Item{}, err)
		}
	}
}

func (c *Client) scan(ctx context.Context, s *settings, span Span, visit func(Item) bool) error {
	scan := s.scanRequest(span)
	p := pager{exchange{req: kvpb.Request{Scan: scan}}, scan.Span.Start, &scan.Cursor, &scan.Limit}
	return c.pages(ctx, s, &p, func(v *kvpb.Version, info *ReadInfo) bool {
		return visit(newItem(string(v.Key), v, info))
	})
}

// History yields the versions of span's keys as [Client.Scan] does its items: by
// key, newest first, deletions included. It also takes [From], [To], [Limit] and
// [PageTimeout].
func (c *Client) History(ctx context.Context, span Span, options ...ReadOption) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		s, err := c.gather("History", anyRead|optLimit|optFrom|optTo|optPageTimeout, options)
		if err == nil {
			history := s.historyRequest(span, hlc.Timestamp(s.number(optFrom)))
			p := pager{exchange{req: kvpb.Request{History: history}}, history.Span.Start, &history.Cursor, &history.Limit}
			err = c.pages(ctx, &s, &p, func(v *kvpb.Version, _ *ReadInfo) bool {
				return yield(Version{
					Key: string(v.Key), Value: slices.Clip(v.Value), Timestamp: hlc.Timestamp(v.Timestamp), Deleted: v.Deleted,
					BackfilledAt: hlc.Timestamp(v.BackfilledAt), Expires: hlc.Timestamp(v.Expires),
				}, nil)
			})
		}
		if err != nil {
			yield(Version{}, err)
		}
	}
}

func (s *settings) historyRequest(span Span, from hlc.Timestamp) *kvpb.HistoryRequest {
	return &kvpb.HistoryRequest{
		Span: span.proto(), Options: s.readOptions(new(kvpb.ReadOptions)), From: uint64(from), To: s.number(optTo), Limit: s.number(optLimit),
	}
}

// Change is a key whose value or expiry differs between two times. A side on which it
// has no value is nil.
type Change struct {
	Key           string
	Before, After *Item
}

// Diff yields, in order, the keys of span that differ between from and now, or [To]. It
// also takes [Limit] and [PageTimeout].
func (c *Client) Diff(ctx context.Context, span Span, from hlc.Timestamp, options ...ReadOption) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		s, err := c.gather("Diff", anyRead&^optAt|optLimit|optTo|optPageTimeout, options)
		if err == nil {
			diff := s.historyRequest(span, from)
			p := pager{exchange{req: kvpb.Request{Diff: diff}}, diff.Span.Start, &diff.Cursor, &diff.Limit}
			err = c.pages(ctx, &s, &p, func(v *kvpb.Version, info *ReadInfo) bool {
				change := Change{Key: string(v.Key)}
				if v.Previous != nil {
					change.Before = new(newItem(change.Key, v.Previous, info))
				}
				if !v.Deleted {
					change.After = new(newItem(change.Key, v, info))
				}
				return yield(change, nil)
			})
		}
		if err != nil {
			yield(Change{}, err)
		}
	}
}

// countPage bounds the time that one request of a count takes.
const countPage = 100_000

// Count returns the number of keys in span. It also takes [Limit] and [PageTimeout].
func (c *Client) Count(ctx context.Context, span Span, options ...ReadOption) (count uint64, first ReadInfo, _ error) {
	s, err := c.gather("Count", anyRead|optLimit|optPageTimeout, options)
	if err != nil {
		return 0, first, err
	}
	scan := s.scanRequest(span)
	scan.CountOnly, scan.StopAtLimit = true, false
	p, limit := pager{req: kvpb.Request{Scan: scan}, start: scan.Span.Start}, cmp.Or(scan.Limit, math.MaxUint64)
	for {
		scan.Limit = min(limit-count, countPage)
		got, err := c.nextPage(ctx, &s, &p)
		if err != nil {
			return 0, ReadInfo{}, err
		}
		if scan.Cursor == nil {
			first = s.served(got.GetInfo())
		}
		count, scan.Cursor = count+p.resp.Scan.GetCount(), got.GetCursor()
		if count == limit || len(scan.Cursor) == 0 {
			return count, first, nil
		}
	}
}

func (s *settings) scanRequest(span Span) *kvpb.ScanRequest {
	return &kvpb.ScanRequest{
		Span: span.proto(), Options: s.readOptions(new(kvpb.ReadOptions)),
		Limit: s.number(optLimit), Reverse: s.has(optReverse), KeysOnly: s.has(optKeysOnly), StopAtLimit: true,
	}
}

// pager is a scan or a history, with the two fields of its request that change
// from page to page.
type pager struct {
	exchange
	start  []byte
	cursor *[]byte
	limit  *uint64
}

// page is the response to either.
type page interface {
	GetVersions() []*kvpb.Version
	GetCursor() []byte
	GetInfo() *kvpb.ReadInfo
}

// pages passes each version to visit, until that returns false.
func (c *Client) pages(ctx context.Context, s *settings, p *pager, visit func(*kvpb.Version, *ReadInfo) bool) error {
	for told := s.info; ; {
		got, err := c.nextPage(ctx, s, p)
		if err != nil {
			return err
		}
		info := s.served(got.GetInfo())
		if told != nil {
			told.Collected = max(told.Collected, hlc.Timestamp(p.resp.History.GetCollected()))
		}
		for _, v := range got.GetVersions() {
			if !visit(v, &info) || *p.limit == 1 {
				return nil
			}
			if *p.limit > 0 {
				*p.limit--
			}
		}
		if *p.cursor = got.GetCursor(); len(*p.cursor) == 0 {
			return nil
		}
	}
}

func (c *Client) nextPage(ctx context.Context, s *settings, p *pager) (page, error) {
	if s.has(optPageTimeout) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(s.number(optPageTimeout)))
		defer cancel()
	}
	if s.view != nil {
		err := s.view.read(ctx, p.start, &p.exchange, &p.req.Scan.Transaction)
		return p.resp.Scan, err
	}
	err := c.read(ctx, s, p.start, &p.exchange)
	if p.req.Scan != nil {
		return p.resp.Scan, err
	}
	return p.resp.History, err
}
