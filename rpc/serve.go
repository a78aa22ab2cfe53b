package rpc

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// A stream with this much unanswered is not read, which slows its sender down.
const (
	maxCalls     = 8192
	maxCallBytes = 64 << 20
	// A frame is taken in parts of at most partCalls, and of half the budget.
	partCalls = 256
)

// A read's answer may be far larger than its request, so reads also share
// maxAnswerBytes from their start until their answer is queued. Each counts as
// the largest of the recent answers, and at least as minAnswerBytes.
const (
	maxAnswerBytes = 64 << 20
	minAnswerBytes = maxAnswerBytes / 256
)

// Request is a pointer to a request message R.
type Request[R any] interface {
	*R
	Message
	// Reads reports whether the answer may be large.
	Reads() bool
}

// Handler answers one call on a batch stream. The calls of a frame are first
// tried in turn with wait false, which saves a goroutine each. A handler that
// would have to wait then does nothing and returns nil, and is called again, on
// a goroutine of its own and with wait true.
type Handler[Req Message] func(ctx context.Context, req Req, wait bool) Message

// Serve answers the calls on a stream until it ends. Requests own their bytes.
func Serve[R any, Req Request[R]](stream FrameStream, stamps Stamps, admission Admission[Req], handle Handler[Req]) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	s := &server[R, Req]{
		ctx: ctx, cancel: cancel, handle: handle, workers: NewWorkers(ctx), pass: pass{gate: admission.Gate}, admission: admission,
		out: NewOutbox[item](queueBytes), budget: semaphore.NewWeighted(maxCallBytes), answers: semaphore.NewWeighted(maxAnswerBytes),
	}
	s.expected.Store(kvpb.MaxValueBytes)
	// Send and Recv return only once this function has, so it cannot wait for them.
	go func() { cancel(sendFrames(ctx, stream, s.out, stamps)) }()
	go func() { cancel(s.receive(stream, stamps)) }()

	ticker := time.NewTicker(pulse)
	defer ticker.Stop()
	for ctx.Err() == nil {
		s.out.Offer(item{}, 0)
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	s.running.Lock() // no handler outlives the stream
	defer s.running.Unlock()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

type server[R any, Req Request[R]] struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	handle    Handler[Req]
	admission Admission[Req]
	pass      pass
	workers   *Workers
	out       *Outbox[item]
	budget    *semaphore.Weighted
	answers   *semaphore.Weighted
	expected  atomic.Int64 // the size of an answer
	running   sync.RWMutex // read-locked by each frame until all its calls are answered
}

func (s *server[R, Req]) receive(stream FrameStream, stamps Stamps) error {
	var deadline time.Time
	for admitted := true; ; {
		frame, err := receiveFrame(stream, stamps)
		if err != nil {
			return err
		}
		// The frames behind a refused one share its deadline, or an exempt call would
		// wait for each of them in turn.
		if admitted {
			deadline = time.Time{}
		}
		for ids, bodies := frame.Ids, frame.Bodies; len(ids) > 0; {
			n, bytes := 1, len(bodies[0])
			for ; n < min(len(ids), partCalls) && bytes+len(bodies[n]) <= maxCallBytes/2; n++ {
				bytes += len(bodies[n])
			}
			if err := s.budget.Acquire(s.ctx, weight(n, bytes)); err != nil {
				return err
			}
			partIDs, part, entered := ids[:n], bodies[:n], s.pass.enter(s.ctx, toll(n, bytes), &deadline)
			s.workers.Go(func() { s.answerAll(partIDs, part, entered) })
			ids, bodies, admitted = ids[n:], bodies[n:], entered
		}
	}
}

// weight is the share of the budget that some calls take, given their bytes in all.
func weight(calls, bytes int) int64 { return int64(calls)*(maxCallBytes/maxCalls) + int64(bytes) }

func (s *server[R, Req]) answerAll(ids []uint64, bodies [][]byte, admitted bool) {
	s.running.RLock()
	defer s.running.RUnlock()
	var waiting sync.WaitGroup
	defer waiting.Wait()
	// What is left of these at the end is given back. A call that waits takes its share along.
	var reserved, budget, held int64
	for _, body := range bodies {
		budget, held = budget+weight(1, len(body)), held+toll(1, len(body))
	}
	defer func() {
		s.answers.Release(reserved)
		if s.budget.Release(budget); admitted {
			s.pass.leave(held)
		}
	}()
	for i, body := range bodies {
		if s.ctx.Err() != nil {
			return
		}
		req := Req(new(R))
		if err := req.UnmarshalVTUnsafe(body); err != nil {
			s.cancel(kvpb.Invalid("the body of call %d is not a request: %v", ids[i], err))
			return
		}
		gated := s.pass.gate != nil && !s.admission.Exempt(req)
		if gated && !admitted {
			s.reply(ids[i], s.admission.Refusal)
			continue
		}
		if req.Reads() && reserved == 0 { // once, since these answers are built in turn
			reserved = s.reserve()
		}
		if resp := s.handle(s.ctx, req, false); resp != nil {
			s.reply(ids[i], resp)
			continue
		}
		if budget -= weight(1, len(body)); gated {
			held -= toll(1, len(body))
		}
		waiting.Add(1)
		s.workers.Go(func() {
			defer waiting.Done()
			if req.Reads() {
				defer s.answers.Release(s.reserve())
			}
			s.reply(ids[i], s.handle(s.ctx, req, true))
			if s.budget.Release(weight(1, len(body))); gated {
				s.pass.leave(toll(1, len(body)))
			}
		})
	}
}

// reserve waits for room for one answer, and returns what to release.
func (s *server[R, Req]) reserve() int64 {
	size := min(s.expected.Load(), maxAnswerBytes)
	if s.answers.Acquire(s.ctx, size) != nil {
		return 0 // the stream has ended, and so will the call
	}
	return size
}

func (s *server[R, Req]) reply(id uint64, resp Message) {
	body, err := encode(resp)
	if err != nil {
		s.cancel(err)
		return
	}
	old := s.expected.Load()
	if size := max(int64(len(*body)), old-old/16, minAnswerBytes); size != old {
		s.expected.Store(size)
	}
	for {
		full := s.out.Offer(item{id, body}, len(*body))
		if full == nil || !s.pass.stall(s.ctx, full) {
			return
		}
	}
}
