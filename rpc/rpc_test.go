package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// echo answers each request's key, and holds those that begin with "!".
type echo struct {
	kvpb.UnimplementedKVServer
	stamps    Stamps
	handled   atomic.Int64
	holding   chan struct{}
	admission Admission[*kvpb.Request]
}

func (e *echo) Batch(stream kvpb.KV_BatchServer) error {
	return Serve(stream, e.stamps, e.admission, func(ctx context.Context, call *kvpb.Request, wait bool) Message {
		req := call.Get
		if !wait && len(req.Key)%2 == 1 {
			return nil
		}
		if e.handled.Add(1); req.Key[0] == '!' {
			e.holding <- struct{}{}
			<-ctx.Done()
		}
		return &kvpb.GetResponse{Value: req.Key}
	})
}

func connect(t *testing.T, e *echo, stamps Stamps, faults *Faults) *Channel {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer()
	kvpb.RegisterKVServer(server, e)
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	conn, err := Dial(listener.Addr().String(), DialOptions{Wrap: faults.Dialed})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		err := conn.Close()
		if server.Stop(); errors.Join(err, <-served) != nil {
			t.Error("the connection or the server ended badly")
		}
	})
	return NewChannel(conn, stamps, func(ctx context.Context) (FrameStream, error) { return kvpb.NewKVClient(conn).Batch(ctx) })
}

func ask(ctx context.Context, c *Channel, key string) error {
	var resp kvpb.GetResponse
	err := c.Call(ctx, &kvpb.Request{Get: &kvpb.GetRequest{Key: []byte(key)}}, &resp)
	if err == nil && string(resp.Value) != key {
		return fmt.Errorf("the answer to a call of %d bytes is another's", len(key))
	}
	return err
}

func TestEachCallerGetsItsOwnAnswer(t *testing.T) {
	c := connect(t, new(echo), Stamps{}, new(Faults))
	var callers sync.WaitGroup
	for caller := range 200 {
		callers.Go(func() {
			for i := range 20 {
				key := fmt.Sprint(caller, "/", i)
				if caller < 8 && i < 3 { // together they overfill both outboxes
					key += string(make([]byte, 3<<20))
				}
				if err := ask(t.Context(), c, key); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
}

func TestASilentNodeLeavesSentCallsUnknownAndLaterOnesUnsent(t *testing.T) {
	e, faults := &echo{holding: make(chan struct{})}, new(Faults)
	c := connect(t, e, Stamps{}, faults)
	held := make(chan error)
	go func() { held <- ask(t.Context(), c, "!") }()
	<-e.holding
	faults.Set(true, 0)
	if err := <-held; kvpb.AsError(err).GetCode() != kvpb.Error_OUTCOME_UNKNOWN {
		t.Errorf("the sent call got %v", err)
	}
	if err := ask(t.Context(), c, "k"); kvpb.AsError(err).GetCode() != kvpb.Error_UNAVAILABLE {
		t.Errorf("the later call got %v", err)
	}
	faults.Set(false, 0)
	if err := Retry(t.Context(), false, time.Minute, func() error { return ask(t.Context(), c, "k") }); err != nil {
		t.Errorf("after healing: %v", err)
	}
}

func TestFramesCarryClocksAndARefusedOneIsNotHandled(t *testing.T) {
	var ahead atomic.Int64
	const start = hlc.Timestamp(1 << 50)
	caller := hlc.NewClock(func() hlc.Timestamp { return start.Add(time.Duration(ahead.Load())) }, time.Second)
	callee := hlc.NewClock(func() hlc.Timestamp { return start }, time.Second)
	e := &echo{stamps: PeerStamps(callee)}
	c := connect(t, e, PeerStamps(caller), new(Faults))

	ahead.Store(int64(time.Second / 2))
	if err := ask(t.Context(), c, "k"); err != nil || callee.Last() <= start.Add(time.Second/2) {
		t.Fatalf("got %v, and the callee's clock is at %v", err, callee.Last())
	}
	ahead.Store(int64(2 * time.Second))
	if err := ask(t.Context(), c, "k"); err == nil || e.handled.Load() != 1 || callee.Last() > start.Add(time.Second) {
		t.Fatalf("got %v, with %d calls handled and the callee's clock at %v", err, e.handled.Load(), callee.Last())
	}
}

// stuck is a stream whose client sends one frame, and reads nothing.
type stuck struct {
	ctx   context.Context
	frame chan *kvpb.Frame
}

func (s stuck) Context() context.Context { return s.ctx }

func (s stuck) Send(*kvpb.Frame) error {
	<-s.ctx.Done()
	return s.ctx.Err()
}

func (s stuck) Recv() (*kvpb.Frame, error) {
	select {
	case frame := <-s.frame:
		return frame, nil
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
}

func TestAClientThatReadsNothingHoldsFewLargeAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream := sending(ctx, t, &kvpb.Request{Get: new(kvpb.GetRequest)}, 100)
		var built atomic.Int64
		large := &kvpb.GetResponse{Value: make([]byte, kvpb.MaxValueBytes)}
		go func() {
			_ = Serve(stream, Stamps{}, Admission[*kvpb.Request]{}, func(ctx context.Context, _ *kvpb.Request, wait bool) Message {
				if !wait {
					return nil
				} else if ctx.Err() != nil {
					return new(kvpb.GetResponse)
				}
				built.Add(kvpb.MaxValueBytes)
				return large
			})
		}()
		if synctest.Wait(); built.Load() == 0 || built.Load() > maxAnswerBytes+3*queueBytes {
			t.Errorf("%d MiB of answers were built", built.Load()>>20)
		}
	})
}

func TestRetrySaysNotDoneOnlyWhenThatIsCertain(t *testing.T) {
	unsent, lost := kvpb.Unavailable("unsent"), kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "lost")
	recorded := &kvpb.Error{Code: kvpb.Error_CONDITION_FAILED, Recorded: true}
	for name, tc := range map[string]struct {
		write    bool
		attempts []*kvpb.Error // the last repeats
		want     string
	}{
		"never sent":              {true, []*kvpb.Error{unsent}, "UNAVAILABLE"},
		"lost, then never sent":   {true, []*kvpb.Error{lost, unsent}, "OUTCOME_UNKNOWN"},
		"lost, then refused":      {true, []*kvpb.Error{lost, kvpb.Invalid("")}, "OUTCOME_UNKNOWN"},
		"unsent, then refused":    {true, []*kvpb.Error{unsent, kvpb.Invalid("")}, "INVALID"},
		"lost, then its record":   {true, []*kvpb.Error{lost, recorded}, "CONDITION_FAILED"},
		"lost, then done":         {true, []*kvpb.Error{lost, nil}, "done"},
		"a read is never unknown": {false, []*kvpb.Error{lost}, "UNAVAILABLE"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			got, i := "done", -1
			if err := Retry(ctx, tc.write, 0, func() error {
				i = min(i+1, len(tc.attempts)-1)
				return tc.attempts[i].Err()
			}); err != nil {
				got = kvpb.AsError(err).Code.String()
			}
			// A write stops in time for its last attempt to be answered.
			if got != tc.want || tc.write && ctx.Err() != nil {
				t.Errorf("%s: got %s, want %s; the context has %v", name, got, tc.want, ctx.Err())
			}
		})
	}
}

func TestTicketsInUseNeverShareALane(t *testing.T) {
	var tickets Tickets
	seen := map[string]bool{}
	for range 3 {
		var taken []*kvpb.Ticket
		for range 100 {
			ticket := tickets.Take(1)
			name := fmt.Sprintf("%x %d %d", ticket.Client, ticket.Lane, ticket.Sequence)
			if seen[name] || ticket.Lane >= kvpb.Lanes || slices.Contains(taken, ticket) {
				t.Fatalf("%s is taken, or out of range", name)
			}
			seen[name], taken = true, append(taken, ticket)
		}
		for _, ticket := range taken {
			tickets.Return(ticket)
		}
	}
	if len(tickets.free) != 4*kvpb.Lanes {
		t.Errorf("100 callers used %d lanes", len(tickets.free))
	}
}
