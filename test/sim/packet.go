package sim

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"
)

type packetSocket struct {
	host    *Host
	address netip.AddrPort
	arrived chan packet
	closed  bool
}

type packet struct {
	from netip.AddrPort
	data []byte
}

// ListenPacket exchanges packets at a fixed port of the host's own address.
func (h *Host) ListenPacket(address string) (net.PacketConn, error) {
	at, err := h.bindable(address)
	if err != nil {
		return nil, err
	}
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	s := &packetSocket{host: h, address: at, arrived: make(chan packet, backlog)}
	if h.unplugged {
		return s, nil
	}
	if h.net.sockets[at] != nil {
		return nil, syscall.EADDRINUSE
	}
	h.net.sockets[at] = s
	return s, nil
}

func (s *packetSocket) WriteTo(p []byte, address net.Addr) (int, error) {
	to, err := netip.ParseAddrPort(address.String())
	if err != nil {
		return 0, err
	}
	n := s.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	link, copies := n.links[direction{s.host.ip, to.Addr()}], 1
	if s.host.unplugged || !n.passes(s.host.ip, to.Addr()) || n.loses(s.host.ip, to.Addr()) {
		copies = 0
	} else if n.random.Float64() < link.Duplication {
		copies = 2
	}
	sent := packet{s.address, bytes.Clone(p)}
	for range copies {
		time.AfterFunc(n.trip(s.host.ip, to.Addr()), func() { n.deliver(sent, to) })
	}
	return len(p), nil
}

func (n *Network) deliver(p packet, to netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.sockets[to]; s != nil && !n.paused[to.Addr()] && len(s.arrived) < backlog {
		s.arrived <- p
	}
}

func (s *packetSocket) ReadFrom(buf []byte) (int, net.Addr, error) {
	p, ok := <-s.arrived
	if !ok {
		return 0, nil, net.ErrClosed
	}
	return copy(buf, p.data), net.UDPAddrFromAddrPort(p.from), nil
}

func (s *packetSocket) Close() error {
	n := s.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	if s.closed = true; n.sockets[s.address] == s {
		delete(n.sockets, s.address)
	}
	close(s.arrived)
	return nil
}

func (s *packetSocket) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(s.address) }

// Gossip sets no deadline on packets. Should it start to, it will hear of it.

func (s *packetSocket) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (s *packetSocket) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (s *packetSocket) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
