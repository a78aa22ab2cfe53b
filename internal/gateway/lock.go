package gateway

import (
	"bytes"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

// lookPerPlace is how long a waiter rests between looks at the queue, for each that is ahead.
const lookPerPlace = 5 * time.Millisecond

func (c *call) lock(req *kvpb.LockRequest) (*kvpb.LockResponse, error) {
	c.space = state.SystemSpace
	key := txn.LockKey(req.Name)
	giveUp := time.Now().Add(time.Duration(min(uint64(req.WaitMs), req.TtlMs/3)) * time.Millisecond)
	for {
		// The next leader's clock may be ahead of this one's.
		resp, err := c.write(&peerpb.Command{
			Kind: peerpb.Command_LOCK, Key: key, Claimant: &peerpb.Claimant{Id: req.Id, Owner: req.Owner}, Token: req.Token,
			TtlMs: req.TtlMs + uint64(c.clock.MaxOffset().Milliseconds()),
		}, nil)
		if err != nil || resp.Value > 0 {
			return &kvpb.LockResponse{Token: uint64(resp.GetValue())}, err
		}
		for ahead := int(-resp.Value); ahead > 0; {
			if left := time.Until(giveUp); left <= 0 || rpc.Sleep(c.ctx, min(left, time.Duration(ahead)*lookPerPlace)) != nil {
				return new(kvpb.LockResponse), nil
			}
			stored, err := c.get(&kvpb.GetRequest{Key: key})
			if err != nil {
				return nil, err
			}
			record, err := state.ReadLock(stored.Value, hlc.Timestamp(stored.Info.Timestamp))
			if err != nil {
				return nil, err
			}
			if ahead = state.Position(record, req.Id); ahead < 0 {
				return new(kvpb.LockResponse), nil // its caller may have left
			}
		}
	}
}

func (c *call) unlock(req *kvpb.UnlockRequest) (*kvpb.WriteResponse, error) {
	c.space = state.SystemSpace
	cmd := &peerpb.Command{Kind: peerpb.Command_UNLOCK, Key: txn.LockKey(req.Name), Token: req.Token}
	if !req.Force {
		cmd.Claimant = &peerpb.Claimant{Id: req.Id}
	}
	return c.write(cmd, req.Options)
}

func (c *call) locks(req *kvpb.LocksRequest) (*kvpb.LocksResponse, error) {
	c.space = state.SystemSpace
	prefix := txn.LockKey("")
	page, err := c.scan(&kvpb.ScanRequest{Span: &kvpb.Span{Start: kvpb.After(txn.LockKey(req.After)), End: txn.LockKey("\xff")}})
	if err != nil {
		return nil, err
	}
	resp := new(kvpb.LocksResponse)
	for _, v := range page.Versions {
		record, err := state.ReadLock(v.Value, hlc.Timestamp(page.Info.Timestamp))
		if err != nil {
			return nil, err
		}
		name := string(bytes.TrimPrefix(v.Key, prefix))
		if len(page.Cursor) > 0 {
			resp.Next = name
		}
		if record.Granted != 0 {
			holder := record.Queue[0]
			resp.Locks = append(resp.Locks, &kvpb.HeldLock{
				Name: name, Token: record.Token, Owner: holder.Owner, Granted: record.Granted, Expires: holder.Expires, Waiting: uint32(len(record.Queue) - 1),
			})
		}
	}
	return resp, nil
}
