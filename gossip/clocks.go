package gossip

import (
	"encoding/binary"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/tidemark-kv/tidemark/hlc"
)

// An acknowledgement's payload is a version byte and two big-endian 64-bit
// fields: the wall clock in Unix microseconds, and the hybrid clock or zero.
// Bytes after those are ignored, which leaves room for more.
const (
	ackVersion = 1
	ackSize    = 1 + 8 + 8
)

func encodeAck(wall time.Time, stamp hlc.Timestamp) []byte {
	b := append(make([]byte, 0, ackSize), ackVersion)
	b = binary.BigEndian.AppendUint64(b, uint64(wall.UnixMicro()))
	return binary.BigEndian.AppendUint64(b, uint64(stamp))
}

func decodeAck(b []byte) (wall time.Time, stamp hlc.Timestamp, ok bool) {
	if len(b) < ackSize || b[0] != ackVersion {
		return time.Time{}, 0, false
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(b[1:]))), hlc.Timestamp(binary.BigEndian.Uint64(b[9:])), true
}

// nominalArrival is the arrival time that the transport reports for every packet.
//
// Memberlist uses arrival times only to tell us a ping's round trip, arrival
// minus sending. It tells us neither end, and calls some unknown time later, so
// under load a sample built on the true round trip would claim a precision that
// it lacks. With the arrival fixed, the same figure gives the time of sending.
var nominalArrival = time.Now()

// clockCarrier is a memberlist.PingDelegate that puts clocks on acknowledgements.
type clockCarrier struct{ cfg *Config }

func (c clockCarrier) AckPayload() []byte {
	var stamp hlc.Timestamp
	if c.cfg.Stamp != nil {
		if now, err := c.cfg.Stamp(); err == nil {
			stamp = now
		}
	}
	return encodeAck(c.cfg.Source.Wall(), stamp)
}

func (c clockCarrier) NotifyPingComplete(n *memberlist.Node, nominalTrip time.Duration, payload []byte) {
	// In this order, a delay between the two readings can only widen the sample.
	received := c.cfg.Source.Boot()
	sent := received - time.Since(nominalArrival.Add(-nominalTrip))

	peer, named := peerOf(n)
	wall, stamp, decoded := decodeAck(payload)
	if !named || !decoded {
		return
	}
	if c.cfg.Observe != nil {
		c.cfg.Observe(peer.ID, hlc.Sample{Wall: wall, Sent: sent, Received: received})
	}
	if c.cfg.Receive != nil && stamp != 0 {
		if err := c.cfg.Receive(stamp); err != nil {
			c.cfg.Logger.Debug("gossip: refused a peer's clock", "peer", peer.ID, "timestamp", stamp, "error", err)
		}
	}
}
