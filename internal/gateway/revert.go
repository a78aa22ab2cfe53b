package gateway

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// revert runs as a transaction that reads the span and writes its differences back.
func (c *call) revert(req *kvpb.RevertRequest) (*kvpb.WriteResponse, error) {
	span := cmp.Or(req.Span, new(kvpb.Span))
	if err := cmp.Or(c.joinSession(req.Options.GetToken()), c.reach(hlc.Timestamp(max(req.To, req.IfUnchangedSince)))); err != nil {
		return nil, err
	}
	c.patience = Patient
	for t := new(kvpb.Transaction); c.ctx.Err() == nil; {
		began := c.clock.Physical()
		resp, err := c.revertOnce(req, span, t)
		e := kvpb.AsError(err)
		switch {
		case e.GetCode() != kvpb.Error_CONFLICT:
			return resp, err
		case e.Recorded && req.IfUnchangedSince != 0:
			return nil, &kvpb.Error{Code: kvpb.Error_CONDITION_FAILED, Message: e.Message, Token: e.Token, Recorded: true}
		}
		hold := max(2*c.clock.Physical().Sub(began), time.Second)
		t = &kvpb.Transaction{Age: e.Retry.GetAge(), Reserve: []*kvpb.Span{span}, ReserveMs: uint32(hold.Milliseconds())}
	}
	return nil, kvpb.Unavailable("%v", c.ctx.Err())
}

func (c *call) revertOnce(req *kvpb.RevertRequest, span *kvpb.Span, t *kvpb.Transaction) (*kvpb.WriteResponse, error) {
	request := fmt.Appendf(nil, "revert %q %q %d %d", span.Start, span.End, req.To, req.IfUnchangedSince)
	cmd, size := &peerpb.Command{Kind: peerpb.Command_COMMIT, Key: span.Start, Reads: kvpb.Union(kvpb.Spans{span}), Fingerprint: request}, 0
	// An earlier copy of the request may have succeeded. Only its record can tell.
	refuse := func(why *kvpb.Error) (*kvpb.WriteResponse, error) {
		options := cmp.Or(proto.CloneOf(req.Options), new(kvpb.WriteOptions))
		options.Fence = nil
		return c.write(&peerpb.Command{Kind: peerpb.Command_REFUSE, Key: span.Start, Age: 1, Fingerprint: request, Outcome: &peerpb.Result{Error: why}}, options)
	}
	for scan := (&kvpb.ScanRequest{Span: span, Transaction: t}); ; {
		page, err := c.pages(scan, func() *peerpb.Read { return &peerpb.Read{Kind: peerpb.Read_DIFF, From: req.To} })
		if e := kvpb.AsError(err); e.GetOldest() > req.To {
			return refuse(e)
		} else if err != nil {
			return nil, err
		}
		for _, v := range page.Versions {
			write := &kvpb.Version{Key: v.Key, Deleted: true}
			if old := v.Previous; old != nil && (old.Expires == 0 || old.Expires > page.Info.Timestamp) {
				write = &kvpb.Version{Key: v.Key, Value: old.Value, Expires: old.Expires}
			}
			if !write.Deleted || !v.Deleted {
				cmd.Versions, size = append(cmd.Versions, write), size+len(write.Key)+len(write.Value)
			}
		}
		if kvpb.CheckTransactionSize(len(cmd.Versions), size) != nil {
			return refuse(kvpb.Invalid("a revert is one transaction, so it can change at most %d keys and %d MiB: revert smaller spans", kvpb.MaxRequestKeys, kvpb.MaxRequestBytes>>20))
		}
		if scan.Transaction, scan.Cursor = page.Transaction, page.Cursor; len(scan.Cursor) == 0 {
			snapshot := page.Transaction.Timestamp
			cmd.Snapshot, cmd.Age, cmd.Delta = min(snapshot, cmp.Or(req.IfUnchangedSince, snapshot)), page.Transaction.Age, int64(len(cmd.Versions))
			return c.write(cmd, req.Options)
		}
	}
}
