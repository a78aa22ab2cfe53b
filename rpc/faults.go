package rpc

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"
)

// Faults disturbs a node's connections with other nodes, for tests and demos.
// Like a real network under TCP, it holds bytes rather than losing them.
type Faults struct {
	isolated atomic.Bool
	delay    atomic.Int64
}

// Set holds all traffic while isolate is true, and what comes in for delay.
func (f *Faults) Set(isolate bool, delay time.Duration) {
	f.isolated.Store(isolate)
	f.delay.Store(int64(delay))
}

// Isolated reports whether traffic is being held. It is false on nil.
func (f *Faults) Isolated() bool { return f != nil && f.isolated.Load() }

// Dialed wraps a connection to another node.
func (f *Faults) Dialed(conn net.Conn) net.Conn {
	c := f.wrap(conn)
	c.withPeer.Store(true)
	return c
}

// Listener wraps accepted connections. They are left alone until [MarkPeer].
func (f *Faults) Listener(l net.Listener) net.Listener { return faultyListener{l, f} }

// MarkPeer subjects a call's connection to the faults of its listener, if any.
func MarkPeer(ctx context.Context) {
	if p, ok := peer.FromContext(ctx); ok {
		if addr, ok := p.Addr.(faultyAddr); ok {
			addr.conn.withPeer.Store(true)
		}
	}
}

type faultyListener struct {
	net.Listener
	faults *Faults
}

func (l faultyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.faults.wrap(conn), nil
}

// faultyAddr leads from a call back to its connection.
type faultyAddr struct {
	net.Addr
	conn *faultyConn
}

type faultyConn struct {
	net.Conn
	faults   *Faults
	withPeer atomic.Bool
	ctx      context.Context
	cancel   context.CancelFunc

	// A goroutine reads ahead, so that a delay adds latency but costs no throughput.
	arrivals chan arrival
	current  arrival
}

type arrival struct {
	at   time.Time
	data []byte
	err  error
}

func (f *Faults) wrap(conn net.Conn) *faultyConn {
	c := &faultyConn{Conn: conn, faults: f, arrivals: make(chan arrival, 1024)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	go func() {
		buf := make([]byte, 32<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = conn.Read(buf)
			select {
			case c.arrivals <- arrival{time.Now(), bytes.Clone(buf[:n]), err}:
			case <-c.ctx.Done():
				return
			}
		}
	}()
	return c
}

// hold waits while the node is isolated, and until delay has passed since then.
func (c *faultyConn) hold(since time.Time) error {
	for c.withPeer.Load() && (c.faults.isolated.Load() || time.Since(since) < time.Duration(c.faults.delay.Load())) {
		if Sleep(c.ctx, 2*time.Millisecond) != nil {
			return net.ErrClosed
		}
	}
	return nil
}

func (c *faultyConn) Read(p []byte) (int, error) {
	for len(c.current.data) == 0 {
		if c.current.err != nil {
			return 0, c.current.err
		}
		select {
		case c.current = <-c.arrivals:
		case <-c.ctx.Done():
			return 0, net.ErrClosed
		}
		if err := c.hold(c.current.at); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.current.data)
	c.current.data = c.current.data[n:]
	return n, nil
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if err := c.hold(time.Time{}); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Close() error {
	c.cancel()
	return c.Conn.Close()
}

func (c *faultyConn) RemoteAddr() net.Addr { return faultyAddr{c.Conn.RemoteAddr(), c} }
