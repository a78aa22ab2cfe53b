package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// silentPulses without a byte from a node mean that it is frozen or cut off.
// They are counted rather than timed, so a pause of our own is not mistaken for it.
const silentPulses = 4

// Channel makes calls to one node over a batch stream, which it opens on first
// use and again after each failure. Closing the Conn closes it.
type Channel struct {
	conn    *Conn
	open    func(context.Context) (FrameStream, error)
	stamps  Stamps
	current atomic.Pointer[session]
}

// NewChannel returns a channel whose streams come from open, on conn.
func NewChannel(conn *Conn, stamps Stamps, open func(context.Context) (FrameStream, error)) *Channel {
	return &Channel{conn: conn, open: open, stamps: stamps}
}

// session is one stream's life.
type session struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	out    *Outbox[item]
	opened chan struct{} // closed on the node's first frame, or on failure
	live   atomic.Bool   // the first frame came

	mu      sync.Mutex // guards the rest
	lastID  uint64
	pending map[uint64]chan answer // nil once the stream has ended
}

type answer struct {
	body []byte
	lost bool
}

var answers = sync.Pool{New: func() any { return make(chan answer, 1) }}

// Connect returns once the node has sent its first frame.
func (c *Channel) Connect(ctx context.Context) error {
	_, err := c.connect(ctx)
	return err
}

// Prepare begins to connect, if need be, and does not wait.
func (c *Channel) Prepare() { c.session() }

func (c *Channel) session() *session {
	s := c.current.Load()
	for s == nil || s.ctx.Err() != nil {
		fresh := &session{out: NewOutbox[item](queueBytes), opened: make(chan struct{}), pending: map[uint64]chan answer{}}
		fresh.ctx, fresh.cancel = context.WithCancelCause(context.Background())
		if c.current.CompareAndSwap(s, fresh) {
			go c.run(fresh)
			return fresh
		}
		s = c.current.Load()
	}
	return s
}

func (c *Channel) connect(ctx context.Context) (*session, error) {
	s := c.session()
	if s.live.Load() {
		return s, nil
	}
	select {
	case <-s.opened:
		if s.live.Load() {
			return s, nil
		}
		return nil, c.unsent(context.Cause(s.ctx))
	case <-ctx.Done():
		return nil, c.unsent(ctx.Err())
	}
}

// Call sends req and fills resp, whose slices then share one buffer. It fails
// with UNAVAILABLE if req never left, and with OUTCOME_UNKNOWN if it may have.
// A node that refuses the stream is quoted as it is.
func (c *Channel) Call(ctx context.Context, req, resp Message) error {
	if err := ctx.Err(); err != nil {
		return c.unsent(err)
	}
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	body, err := encode(req)
	if err != nil {
		return err
	}
	done := answers.Get().(chan answer)
	id, ok := s.register(done)
	if !ok {
		return c.unsent(context.Cause(s.ctx))
	}
	for {
		full := s.out.Offer(item{id, body}, len(*body))
		if full == nil {
			break
		}
		select {
		case <-full:
		case <-done:
			return c.unsent(context.Cause(s.ctx))
		case <-ctx.Done():
			s.forget(id)
			return c.unsent(ctx.Err())
		}
	}
	select {
	case a := <-done:
		answers.Put(done)
		if a.lost {
			return c.lost(context.Cause(s.ctx))
		}
		if err := resp.UnmarshalVTUnsafe(a.body); err != nil {
			return c.lost(err)
		}
		return nil
	case <-ctx.Done():
		s.forget(id)
		return c.lost(ctx.Err())
	}
}

func (c *Channel) unsent(cause error) error {
	if refusal, ok := kvpb.FromStatus(cause); ok {
		return refusal
	}
	why := kvpb.Describe(cause)
	if strings.Contains(why, "reading server preface") { // gRPC's words for a server that hung up
		why += "; if it uses certificates, connect with one that it accepts"
	}
	return kvpb.Unavailable("cannot reach %s: %s", c.conn.address, why)
}

func (c *Channel) lost(cause error) error {
	return kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "no answer from %s: %s", c.conn.address, kvpb.Describe(cause))
}

func (s *session) register(done chan answer) (id uint64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		return 0, false
	}
	s.lastID++
	s.pending[s.lastID] = done
	return s.lastID, true
}

func (s *session) forget(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, id)
}

func (c *Channel) run(s *session) {
	go c.watch(s)
	s.cancel(c.receive(s))
	if !s.live.Load() {
		close(s.opened)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, done := range s.pending {
		done <- answer{lost: true}
	}
	s.pending = nil
}

func (c *Channel) receive(s *session) error {
	stream, err := c.open(s.ctx)
	if err != nil {
		return err
	}
	go func() {
		// After io.EOF it is Recv that learns why the stream ended.
		if err := sendFrames(s.ctx, stream, s.out, c.stamps); !errors.Is(err, io.EOF) {
			s.cancel(err)
		}
	}()
	for {
		frame, err := receiveFrame(stream, c.stamps)
		if err != nil {
			return err
		}
		if !s.live.Swap(true) {
			close(s.opened)
		}
		s.mu.Lock()
		for i, id := range frame.Ids {
			if done, ok := s.pending[id]; ok {
				delete(s.pending, id)
				done <- answer{body: frame.Bodies[i]}
			}
		}
		s.mu.Unlock()
	}
}

// watch ends a session whose node has gone silent.
func (c *Channel) watch(s *session) {
	ticker := time.NewTicker(pulse)
	defer ticker.Stop()
	reads := c.conn.reads.Load()
	for silent := 0; silent < silentPulses; silent++ {
		select {
		case <-ticker.C:
		case <-s.ctx.Done():
			return
		}
		if now := c.conn.reads.Load(); now != reads {
			reads, silent = now, -1
		}
	}
	s.cancel(fmt.Errorf("it was silent for %v", silentPulses*pulse))
	c.conn.Reset()
}
