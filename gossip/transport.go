package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/tidemark-kv/tidemark/network"
)

var errBlocked = errors.New("gossip traffic is blocked")

// transport carries memberlist's streams and packets. Unlike memberlist's own, it
// runs on any network, it never guesses an address to advertise, it can be blocked,
// shutting it down ends its streams at once, and its packets all arrive at
// [nominalArrival].
type transport struct {
	network    network.Network
	listener   net.Listener
	socket     net.PacketConn
	readers    sync.WaitGroup
	log        *slog.Logger
	advertised *net.TCPAddr
	blocked    func() bool
	packets    chan *memberlist.Packet
	streams    chan net.Conn

	open  context.Context // ends at shutdown
	close context.CancelFunc
}

var _ memberlist.NodeAwareTransport = (*transport)(nil)

func newTransport(cfg *Config) (*transport, error) {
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
	listener, socket, err := listen(cfg.Network, bind)
	if err != nil {
		return nil, err
	}
	if short := advertised.IP.To4(); short != nil {
		advertised.IP = short // memberlist compares addresses as bytes
	}
	advertised.Port = cmp.Or(advertised.Port, listener.Addr().(*net.TCPAddr).Port)

	t := &transport{
		network:    cfg.Network,
		listener:   listener,
		socket:     socket,
		log:        cfg.Logger,
		advertised: advertised,
		blocked:    cfg.Blocked,
		packets:    make(chan *memberlist.Packet),
		streams:    make(chan net.Conn),
	}
	t.open, t.close = context.WithCancel(context.Background())
	buf := make([]byte, maxPacketBytes)
	t.readers.Go(func() { t.untilClosed(func() error { return t.admitPacket(buf) }) })
	t.readers.Go(func() { t.untilClosed(t.admitStream) })
	return t, nil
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
	return t.advertised.IP, t.advertised.Port, nil
}

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	if t.blocked() {
		return time.Now(), nil // lost, as in a real partition
	}
	to, err := net.ResolveUDPAddr("udp", addr)
	if err == nil {
		_, err = t.socket.WriteTo(b, to)
	}
	return time.Now(), err
}

func (t *transport) WriteToAddress(b []byte, to memberlist.Address) (time.Time, error) {
	return t.WriteTo(b, to.Addr)
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	if t.blocked() {
		return nil, errBlocked
	}
	ctx, cancel := context.WithTimeout(t.open, timeout)
	defer cancel()
	conn, err := t.network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return t.own(conn), nil
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return t.DialTimeout(to.Addr, timeout)
}

func (t *transport) Shutdown() error {
	t.close()
	defer t.readers.Wait()
	return errors.Join(t.listener.Close(), t.socket.Close())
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
