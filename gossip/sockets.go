package gossip

import (
	"bytes"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/tidemark-kv/tidemark/network"
)

const (
	maxPacketBytes = 64 << 10
	// errorPause keeps a lasting error, such as too many open files, from taking a core.
	errorPause = 50 * time.Millisecond
)

// listen binds one port for both streams and packets.
func listen(on network.Network, bind *net.TCPAddr) (net.Listener, net.PacketConn, error) {
	for retries := 5; ; retries-- {
		listener, err := on.Listen(bind.String())
		if err != nil {
			return nil, nil, err
		}
		socket, err := on.ListenPacket(listener.Addr().String())
		if err == nil {
			return listener, socket, nil
		}
		_ = listener.Close() // the first error is the one to report
		// A port that the system picked as free for TCP may be taken for UDP.
		if bind.Port != 0 || retries == 0 {
			return nil, nil, err
		}
	}
}

// untilClosed repeats admit until its socket is closed.
func (t *transport) untilClosed(admit func() error) {
	for {
		if err := admit(); errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			t.log.Debug("gossip: cannot receive", "error", err)
			time.Sleep(errorPause)
		}
	}
}

// admitPacket passes the next packet on to memberlist, or drops it.
func (t *transport) admitPacket(buf []byte) error {
	n, from, err := t.socket.ReadFrom(buf)
	if err == nil && n > 0 && !t.blocked() {
		deliver(t.open, t.packets, &memberlist.Packet{Buf: bytes.Clone(buf[:n]), From: from, Timestamp: nominalArrival})
	}
	return err
}

// admitStream passes the next stream on to memberlist, or drops it.
func (t *transport) admitStream() error {
	conn, err := t.listener.Accept()
	if err != nil {
		return err
	}
	if conn = t.own(conn); t.blocked() || !deliver(t.open, t.streams, conn) {
		_ = conn.Close() // nothing was written, so nothing can be lost
	}
	return nil
}
