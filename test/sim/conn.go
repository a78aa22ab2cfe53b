package sim

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// conn is one end of a stream. Writes never wait, since gRPC's flow control
// bounds what is in flight. One goroutine reads at a time.
type conn struct {
	net           *Network
	local, remote netip.AddrPort
	peer          *conn
	changed       chan struct{}
	timer         *time.Timer // the reader's

	incoming       []segment
	deadline       time.Time
	closed, broken bool
}

// segment is bytes on their way, or else the stream's end.
type segment struct {
	due  time.Time
	data []byte
	end  error
}

func (n *Network) newConn(local, remote netip.AddrPort) *conn {
	c := &conn{net: n, local: local, remote: remote, changed: make(chan struct{}, 1), timer: time.NewTimer(0)}
	n.conns[c] = true
	return c
}

func (c *conn) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// send needs the network's mu, as does reset.
func (c *conn) send(s segment) {
	if c.broken || c.peer.closed {
		return
	}
	s.due = time.Now().Add(c.net.trip(c.local.Addr(), c.remote.Addr()))
	if c.net.loses(c.local.Addr(), c.remote.Addr()) {
		s.due = s.due.Add(resendTime)
	}
	if c.peer.incoming = append(c.peer.incoming, s); len(c.peer.incoming) == 1 {
		c.peer.wake()
	}
}

// reset loses what is in flight. Each end learns of it when the link lets it.
func (c *conn) reset() {
	for _, end := range []*conn{c, c.peer} {
		end.broken, end.incoming = true, []segment{{end: syscall.ECONNRESET}}
		end.wake()
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	if len(p) > 0 {
		c.send(segment{data: bytes.Clone(p)})
	}
	return len(p), nil
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, next, err := c.take(p)
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		if next.IsZero() {
			<-c.changed
			continue
		}
		c.timer.Reset(time.Until(next))
		select {
		case <-c.changed:
		case <-c.timer.C:
		}
	}
}

// take returns what has arrived, or else when to look again, if that is known.
func (c *conn) take(p []byte) (n int, next time.Time, err error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	now, next := time.Now(), c.deadline
	switch {
	case c.closed:
		return 0, next, net.ErrClosed
	case !next.IsZero() && !now.Before(next):
		return 0, next, os.ErrDeadlineExceeded
	case len(c.incoming) == 0 || !c.net.passes(c.remote.Addr(), c.local.Addr()):
		return 0, next, nil
	}
	s := &c.incoming[0]
	if s.due.After(now) {
		if next.IsZero() || s.due.Before(next) {
			next = s.due
		}
		return 0, next, nil
	}
	n, err = copy(p, s.data), s.end
	if s.data = s.data[n:]; len(s.data) == 0 && err == nil {
		c.incoming = c.incoming[1:]
	}
	return n, next, err
}

func (c *conn) Close() error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.send(segment{end: io.EOF})
	c.closed, c.incoming = true, nil
	delete(c.net.conns, c)
	c.wake()
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.deadline = t
	c.wake()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// SetWriteDeadline has nothing to bound.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.local) }

func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }
