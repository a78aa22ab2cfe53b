package sim

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
)

const (
	backlog = 128
	// redialPause is the time between the attempts of a dial that gets no answer.
	redialPause = 200 * time.Millisecond
)

type listener struct {
	net     *Network
	address netip.AddrPort
	waiting chan *conn
	closed  bool
}

// Listen accepts streams at a fixed port of the host's own address.
func (h *Host) Listen(address string) (net.Listener, error) {
	at, err := h.bindable(address)
	if err != nil {
		return nil, err
	}
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	l := &listener{net: h.net, address: at, waiting: make(chan *conn, backlog)}
	if h.unplugged {
		return l, nil
	}
	if h.net.listeners[at] != nil {
		return nil, syscall.EADDRINUSE
	}
	h.net.listeners[at] = l
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	if c, ok := <-l.waiting; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	if l.closed = true; l.net.listeners[l.address] == l {
		delete(l.net.listeners, l.address)
	}
	close(l.waiting)
	for c := range l.waiting {
		c.reset()
		delete(l.net.conns, c)
	}
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

// Dial opens a stream, once both directions to the address work.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	for pause := 2 * minTrip; ; pause = redialPause {
		if err := rpc.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		if c, err := h.connect(to); c != nil || err != nil {
			return c, err
		}
	}
}

// connect returns nil and no error if there is no answer.
func (h *Host) connect(to netip.AddrPort) (net.Conn, error) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if h.unplugged || n.paused[h.ip] || !n.joined(h.ip, to.Addr()) || !n.joined(to.Addr(), h.ip) {
		return nil, nil
	}
	l := n.listeners[to]
	if l == nil || len(l.waiting) == backlog {
		return nil, syscall.ECONNREFUSED
	}
	from := netip.AddrPortFrom(h.ip, 0)
	near, far := n.newConn(from, to), n.newConn(to, from)
	near.peer, far.peer = far, near
	l.waiting <- far
	return near, nil
}
