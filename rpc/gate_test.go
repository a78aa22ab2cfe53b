package rpc

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// reader is a stream whose client takes every answer, and counts the refusals.
type reader struct {
	stuck
	refused *atomic.Int64
}

func (r reader) Send(frame *kvpb.Frame) error {
	for _, body := range frame.Bodies {
		var resp kvpb.Response
		if err := resp.UnmarshalVT(body); err != nil {
			return err
		}
		if resp.Error != nil {
			r.refused.Add(1)
		}
	}
	return nil
}

// sending returns a stream that brings copies of a request.
func sending(ctx context.Context, t *testing.T, req *kvpb.Request, copies int) stuck {
	body, err := req.MarshalVT()
	if err != nil {
		t.Fatal(err)
	}
	stream := stuck{ctx, make(chan *kvpb.Frame, 1)}
	stream.frame <- &kvpb.Frame{Ids: make([]uint64, copies), Bodies: slices.Repeat([][]byte{body}, copies)}
	return stream
}

func newAdmission() Admission[*kvpb.Request] {
	return Admission[*kvpb.Request]{NewGate(), func(req *kvpb.Request) bool { return req.Lock != nil }, &kvpb.Response{Error: ErrOverloaded}}
}

func TestAFullGateRefusesAllButExemptCallsAndEmptiesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var begun, refused atomic.Int64
		admission := newAdmission()
		serve := func(req *kvpb.Request, copies int) {
			_ = Serve(reader{sending(ctx, t, req, copies), &refused}, Stamps{}, admission, func(ctx context.Context, _ *kvpb.Request, wait bool) Message {
				if !wait {
					return nil
				}
				begun.Add(1)
				<-ctx.Done()
				return new(kvpb.Response)
			})
		}
		for range 10 {
			go serve(&kvpb.Request{Put: new(kvpb.PutRequest)}, gateCalls)
		}
		if synctest.Wait(); refused.Load() > 0 {
			t.Error("calls were refused without a wait")
		}
		time.Sleep(2 * gateTime)
		admitted := begun.Load()
		if admitted < gateCalls/2 || admitted > gateCalls || admitted+refused.Load() != 10*gateCalls {
			t.Errorf("%d calls began, and %d were refused", admitted, refused.Load())
		}
		go serve(&kvpb.Request{Lock: new(kvpb.LockRequest)}, gateCalls)
		if time.Sleep(2 * gateTime); begun.Load() != admitted+gateCalls {
			t.Errorf("%d of %d exempt calls began", begun.Load()-admitted, gateCalls)
		}
		cancel()
		if synctest.Wait(); !admission.Gate.room.TryAcquire(gateBytes) {
			t.Error("streams that have ended still hold room")
		}
	})
}

func TestAClientThatReadsNothingKeepsNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		admission, large := newAdmission(), &kvpb.GetResponse{Value: make([]byte, 64<<10)}
		go func() {
			stream := sending(ctx, t, &kvpb.Request{Get: new(kvpb.GetRequest)}, 2*gateCalls)
			_ = Serve(stream, Stamps{}, admission, func(context.Context, *kvpb.Request, bool) Message { return large })
		}()
		if synctest.Wait(); !admission.Gate.room.TryAcquire(gateBytes) {
			t.Error("it holds room")
		}
	})
}

func TestAnExemptCallWaitsOnceBehindManyFramesAtAShutGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		admission, stream := newAdmission(), stuck{ctx, make(chan *kvpb.Frame, 100)}
		admission.Gate.room.TryAcquire(gateBytes)
		for range cap(stream.frame) - 1 {
			stream.frame <- <-sending(ctx, t, &kvpb.Request{Put: new(kvpb.PutRequest)}, 1).frame
		}
		stream.frame <- <-sending(ctx, t, &kvpb.Request{Lock: new(kvpb.LockRequest)}, 1).frame
		var begun, refused atomic.Int64
		go func() {
			_ = Serve(reader{stream, &refused}, Stamps{}, admission, func(context.Context, *kvpb.Request, bool) Message {
				begun.Add(1)
				return new(kvpb.Response)
			})
		}()
		if time.Sleep(gateTime + time.Millisecond); begun.Load() != 1 {
			t.Errorf("%d calls began, and %d were refused", begun.Load(), refused.Load())
		}
	})
}
