package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// fewReads is how many earlier reads go along with a read, in case they are needed.
const fewReads = 8

// View reads from one snapshot, which its first read takes. It holds no locks, so
// no writer waits or fails because of it. It is not safe for concurrent use.
//
// The snapshot may still move forward, past a write that was acknowledged before it
// began but through a faster clock. If an earlier read would then have given another
// answer, this read and every later one fails with [ErrConflict].
type View struct {
	client   *Client
	settings settings
	state    *kvpb.Transaction
	reads    []*kvpb.Span
	// failure, once set, ends the view or its transaction.
	failure error
	// retry is the state to begin again with, after a conflict.
	retry *kvpb.Transaction
}

// View calls read with a snapshot, and again with a newer one if a read in it fails
// with [ErrConflict]. That can happen only within the max clock offset of its start,
// and never with [At]. It takes the options of every read.
func (c *Client) View(ctx context.Context, read func(*View) error, options ...ReadOption) error {
	s, err := c.gather("View", anyRead, options)
	for state := new(kvpb.Transaction); err == nil; err = ctx.Err() {
		v := &View{client: c, settings: s, state: state}
		if err = read(v); v.retry == nil {
			return err
		}
		state = v.retry
	}
	return err
}

// GetMany reads keys at one timestamp, and returns those that have a value. It takes
// the options of every read.
func (c *Client) GetMany(ctx context.Context, keys []string, options ...ReadOption) (items map[string]Item, err error) {
	err = c.View(ctx, func(v *View) (err error) {
		items, err = v.GetMany(ctx, keys...)
		return err
	}, options...)
	return items, err
}

// Timestamp returns the snapshot's, and takes the snapshot if no read has.
func (v *View) Timestamp(ctx context.Context) (ts hlc.Timestamp, err error) {
	if v.state.Timestamp == 0 {
		_, err = v.fetch(ctx, nil)
	}
	return hlc.Timestamp(v.state.Timestamp), err
}

// Get reads one key, as [Client.Get] does.
func (v *View) Get(ctx context.Context, key string) (Item, error) {
	items, err := v.fetch(ctx, []string{key})
	switch {
	case err != nil:
		return Item{}, err
	case items[0].Timestamp == 0:
		return items[0], ErrNotFound
	}
	return items[0], nil
}

// GetMany reads keys, in one call if their values are small, and returns those that
// have a value.
func (v *View) GetMany(ctx context.Context, keys ...string) (map[string]Item, error) {
	found := make(map[string]Item, len(keys))
	for len(keys) > 0 {
		items, err := v.fetch(ctx, keys)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if item.Timestamp != 0 {
				found[item.Key] = item
			}
		}
		keys = keys[len(items):]
	}
	return found, nil
}

// keysPerCall keeps a long list from being sent again with each page of its values.
const keysPerCall = 1024

// fetch reads at least the first of the keys. One with no value has the timestamp 0.
func (v *View) fetch(ctx context.Context, keys []string) ([]Item, error) {
	req := &kvpb.GetManyRequest{Options: v.settings.readOptions(new(kvpb.ReadOptions))}
	for _, key := range keys[:min(len(keys), keysPerCall)] {
		req.Keys = append(req.Keys, []byte(key))
	}
	var first []byte
	if len(keys) > 0 {
		first = req.Keys[0]
	}
	x := &exchange{req: kvpb.Request{GetMany: req}}
	if err := v.read(ctx, first, x, &req.Transaction); err != nil {
		return nil, err
	}
	versions, info := x.resp.GetMany.GetVersions(), v.settings.served(x.resp.GetMany.GetInfo())
	items := make([]Item, len(versions))
	for i, version := range versions {
		items[i] = newItem(keys[i], version, &info)
	}
	return items, nil
}

// Scan yields the keys of span, as [Client.Scan] does. It takes [Limit], [Reverse],
// [KeysOnly], [PageTimeout] and [Info].
func (v *View) Scan(ctx context.Context, span Span, options ...ReadOption) iter.Seq2[Item, error] {
	return (&Tx{View: v}).Scan(ctx, span, options...)
}

// read makes a call, whose request has the transaction at *slot.
func (v *View) read(ctx context.Context, key []byte, x *exchange, slot **kvpb.Transaction) error {
	if v.failure != nil {
		return v.failure
	}
	t := v.state
	if *slot, t.Reads, t.Abridged = t, nil, len(v.reads) > fewReads; !t.Abridged {
		t.Reads = v.reads
	}
	err := v.client.read(ctx, &v.settings, key, x)
	if x.resp.Error.GetNeedsReads() {
		t.Reads, t.Abridged = v.compactReads(), false
		err = v.client.read(ctx, &v.settings, key, x)
	}
	if errors.Is(err, ErrConflict) {
		v.failure, v.retry = err, x.resp.Error.GetRetry()
	}
	if err != nil {
		return err
	}
	v.state = cmp.Or(x.resp.GetMany.GetTransaction(), x.resp.Scan.GetTransaction())
	for _, span := range v.state.Reads[len(t.Reads):] {
		v.reads = append(v.reads, &kvpb.Span{Start: bytes.Clone(span.Start), End: bytes.Clone(span.End)}) // lets go of the reply
	}
	return nil
}

func (v *View) compactReads() []*kvpb.Span {
	v.reads = kvpb.Union(v.reads)
	return v.reads
}
