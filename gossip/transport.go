package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/memberlist"
)

var errBlocked = errors.New("gossip traffic is blocked")

// transport is memberlist's TCP and UDP transport with four changes: it never
// guesses an address to advertise, it can be blocked, shutting it down ends its
// streams at once, and its packets all arrive at [nominalArrival].
type transport struct {
	sockets    *memberlist.NetTransport
	advertised *net.TCPAddr
	blocked    func() bool
	packets    chan *memberlist.Packet
	streams    chan net.Conn

	open  context.Context // ends at shutdown
	close context.CancelFunc
}

var _ memberlist.NodeAwareTransport = (*transport)(nil)

func newTransport(cfg *Config) (*transport, error) {
	// Memberlist takes anything but a literal IP to mean every interface.
	bind, err := net.ResolveTCPAddr("tcp", cfg.Bind)
	if err != nil {
		return nil, fmt.Errorf("address to bind: %w", err)
	}
	advertise := cmp.Or(cfg.Advertise, cfg.Bind)
	advertised, err := net.ResolveTCPAddr("tcp", advertise)
	if err != nil {
		return nil, fmt.Errorf("address to advertise: %w", err)
	}
	if advertised.IP == nil || advertised.IP.IsUnspecified() {
		return nil, fmt.Errorf("cannot advertise %q: give an address at which peers can reach this node", advertise)
	}
	sockets, err := listen(cfg, bind)
	if err != nil {
		return nil, err
	}
	advertised.Port = cmp.Or(advertised.Port, sockets.GetAutoBindPort())

	t := &transport{
		sockets:    sockets,
		advertised: advertised,
		blocked:    cfg.Blocked,
		packets:    make(chan *memberlist.Packet),
		streams:    make(chan net.Conn),
	}
	t.open, t.close = context.WithCancel(context.Background())
	go t.admit()
	return t, nil
}

func listen(cfg *Config, bind *net.TCPAddr) (*memberlist.NetTransport, error) {
	ip := bind.IP
	if ip == nil {
		ip = net.IPv4zero
	}
	config := &memberlist.NetTransportConfig{BindAddrs: []string{ip.String()}, BindPort: bind.Port, Logger: cfg.libraryLogger()}
	sockets, err := memberlist.NewNetTransport(config)
	// A port that the system picked as free for TCP may be taken for UDP.
	for retries := 5; err != nil && bind.Port == 0 && retries > 0; retries-- {
		sockets, err = memberlist.NewNetTransport(config)
	}
	return sockets, err
}

// admit passes incoming traffic on to memberlist, or drops it.
func (t *transport) admit() {
	for {
		select {
		case <-t.open.Done():
			return
		case p := <-t.sockets.PacketCh():
			p.Timestamp = nominalArrival
			if !t.blocked() {
				deliver(t.open, t.packets, p)
			}
		case conn := <-t.sockets.StreamCh():
			if conn = t.own(conn); t.blocked() || !deliver(t.open, t.streams, conn) {
				_ = conn.Close() // nothing was written, so nothing can be lost
			}
		}
	}
}

func deliver[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.sockets.FinalAdvertiseAddr(t.advertised.IP.String(), t.advertised.Port)
}

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	if t.blocked() {
		return time.Now(), nil // lost, as in a real partition
	}
	return t.sockets.WriteTo(b, addr)
}

func (t *transport) WriteToAddress(b []byte, to memberlist.Address) (time.Time, error) {
	return t.WriteTo(b, to.Addr)
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	if t.blocked() {
		return nil, errBlocked
	}
	dialer := net.Dialer{Timeout: timeout}
	conn, err := dialer.DialContext(t.open, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return t.own(conn), nil
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return t.DialTimeout(to.Addr, timeout)
}

// Shutdown closes the sockets first: their readers can only finish while admit
// is still draining them.
func (t *transport) Shutdown() error {
	defer t.close()
	return t.sockets.Shutdown()
}

// own returns conn, set to close at shutdown.
func (t *transport) own(conn net.Conn) net.Conn {
	return stream{conn, context.AfterFunc(t.open, func() { _ = conn.Close() })}
}

type stream struct {
	net.Conn
	disown func() bool
}

func (s stream) Close() error {
	s.disown()
	return s.Conn.Close()
}
