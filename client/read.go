package client

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Item is a key with its value.
type Item struct {
	Key   string
	Value []byte
	// Timestamp is when the value was written. [IfVersion] takes it.
	Timestamp hlc.Timestamp
	// Expires is zero for a value that never does.
	Expires hlc.Timestamp
	Read    ReadInfo
}

// ReadInfo says how a read was served.
type ReadInfo struct {
	// Timestamp is the moment as of which the data was read.
	Timestamp hlc.Timestamp
	// Node is the name of the node that served the read.
	Node string
	// Follower is true if that node was not the range's leader.
	Follower bool
	// Staleness is an upper bound on the age of Timestamp; 0 for a current read.
	Staleness time.Duration
	// A current read began with the uncertainty interval (Began, Limit].
	Began, Limit hlc.Timestamp
	// Retries lists each move of the timestamp within that interval.
	Retries []Retry
	// Token is a session token that covers the read.
	Token string
	// Collected, if not zero, says that a history lacks versions that were replaced or
	// deleted at or before it. Later pages may raise it.
	Collected hlc.Timestamp
}

// Retry is a read's meeting with a version that may have been written before the
// read began, though its timestamp is higher.
type Retry struct {
	Key     string
	Version hlc.Timestamp
	MovedTo hlc.Timestamp
}

// Get reads one key. If it has no value, the error is [ErrNotFound] and the
// item's Key and Read are still set.
//
// Every read takes [At], [MaxStaleness], [LocalOnly], [Strict], [Info] and
// [WithSession]. With none of them it is linearizable.
func (c *Client) Get(ctx context.Context, key string, options ...ReadOption) (Item, error) {
	s, err := c.gather("Get", anyRead, options)
	if err != nil {
		return Item{}, err
	}
	x := &struct {
		exchange
		get     kvpb.GetRequest
		options kvpb.ReadOptions
	}{}
	x.req.Get, x.get.Key, x.get.Options = &x.get, []byte(key), s.readOptions(&x.options)
	if err := c.read(ctx, &s, x.get.Key, &x.exchange); err != nil {
		return Item{}, err
	}
	got := x.resp.Get
	item := Item{Key: key, Read: s.served(got.GetInfo())}
	if !got.GetFound() {
		return item, ErrNotFound
	}
	item.Value, item.Timestamp, item.Expires = slices.Clip(got.Value), hlc.Timestamp(got.Timestamp), hlc.Timestamp(got.Expires)
	return item, nil
}

// Now returns a timestamp above every write that the reachable nodes know of, and below their next.
func (c *Client) Now(ctx context.Context) (now hlc.Timestamp, err error) {
	way := call{router: c.router}
	err = way.run(ctx, func(n *node) (_ *kvpb.Error, err error) {
		now, err = n.now(ctx)
		return nil, err
	})
	return now, err
}

// read gets the answer to x, a read that begins at key.
func (c *Client) read(ctx context.Context, s *settings, key []byte, x *exchange) error {
	if err := x.req.Validate(); err != nil {
		return newError(err)
	}
	way := call{router: c.router, target: leader, key: key}
	if s.has(optLocalOnly) {
		way.target = nearestOnly
	} else if s.has(optAt | optMaxStaleness) {
		way.target = nearest
	}
	return way.run(ctx, func(n *node) (*kvpb.Error, error) { return way.send(ctx, n, x) })
}

// readOptions fills and returns o.
func (s *settings) readOptions(o *kvpb.ReadOptions) *kvpb.ReadOptions {
	o.At, o.MaxStalenessMs = s.number(optAt), s.number(optMaxStaleness)
	o.LocalOnly, o.Strict, o.Token = s.has(optLocalOnly), s.has(optStrict), s.session.Token()
	return o
}

// served takes in a node's account of a read.
func (s *settings) served(p *kvpb.ReadInfo) ReadInfo {
	info := ReadInfo{
		Timestamp: hlc.Timestamp(p.GetTimestamp()),
		Node:      p.GetNode(),
		Follower:  p.GetFollower(),
		Staleness: time.Duration(p.GetStalenessMs()) * time.Millisecond,
		Began:     hlc.Timestamp(p.GetBegan()),
		Limit:     hlc.Timestamp(p.GetLimit()),
		Token:     p.GetToken(),
	}
	for _, r := range p.GetRetries() {
		info.Retries = append(info.Retries, Retry{string(r.Key), hlc.Timestamp(r.Version), hlc.Timestamp(r.MovedTo)})
	}
	s.session.advance(info.Token, info.Timestamp)
	if s.info != nil {
		*s.info, s.info = info, nil // later pages leave it alone
	}
	return info
}
