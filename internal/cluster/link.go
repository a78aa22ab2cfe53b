package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	probeInterval = 200 * time.Millisecond
	probeTimeout  = time.Second
	// redialPause follows a failure, and paces the probes of a node that is not serving.
	redialPause = 25 * time.Millisecond
	// outboxBytes holds a few ranges' windows of entries. Raft resends what is dropped.
	outboxBytes = 32 << 20
)

// link is the way to one member at one address.
type link struct {
	peers   *Peers
	node    uint64
	address string
	ctx     context.Context
	cancel  context.CancelFunc

	// Beats and probes have a connection of their own. Behind a large entry on a slow
	// network, a beat would lose the lease, and a probe would be no evidence.
	data, urgent *lane
	calls        *rpc.Channel

	gossiped atomic.Bool // gossip sees the member
	status   atomic.Pointer[kvpb.NodeStatus]
	version  atomic.Uint64 // of the record that it holds, or 0 if that is not known
	served   atomic.Int64  // the boot clock when it last said that it serves, or when the link was made
}

// lane is a connection, with a stream of Raft messages on it.
type lane struct {
	*rpc.Conn
	outbox *rpc.Outbox[*peerpb.RaftMessage]
	up     atomic.Bool // the stream is open
}

func (p *Peers) newLane(node uint64, address string) (*lane, error) {
	conn, err := p.dial(node, address)
	return &lane{Conn: conn, outbox: rpc.NewOutbox[*peerpb.RaftMessage](outboxBytes)}, err
}

func (p *Peers) newLink(ctx context.Context, node uint64, address string) (_ *link, err error) {
	l := &link{peers: p, node: node, address: address}
	if l.data, err = p.newLane(node, address); err != nil {
		return nil, err
	}
	if l.urgent, err = p.newLane(node, address); err != nil {
		return nil, errors.Join(err, l.data.Close())
	}
	l.urgent.outbox.Prompt = true
	l.calls = rpc.NewChannel(l.data.Conn, rpc.PeerStamps(p.monitor.Clock()), func(ctx context.Context) (rpc.FrameStream, error) {
		return peerpb.NewPeerClient(l.data).Forward(ctx)
	})
	l.status.Store(unprobed)
	l.served.Store(int64(p.Source.Boot()))
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l, nil
}

func (l *link) run() {
	var sending sync.WaitGroup
	for _, way := range []*lane{l.data, l.urgent} {
		sending.Go(func() {
			for l.ctx.Err() == nil {
				err := l.stream(way)
				l.peers.Logger.Debug("a Raft stream ended", "peer", l.node, "error", err)
				_ = rpc.Sleep(l.ctx, redialPause) // the loop's condition tells
			}
		})
	}
	for pause := time.Duration(0); rpc.Sleep(l.ctx, pause) == nil; {
		if pause = probeInterval; !l.probe() {
			pause = redialPause
		}
	}
	sending.Wait()
	if err := errors.Join(l.data.Close(), l.urgent.Close()); err != nil {
		l.peers.Logger.Debug("closing a link", "peer", l.node, "error", err)
	}
}

// stream sends Raft messages until the connection fails.
func (l *link) stream(way *lane) error {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	stream, err := peerpb.NewPeerClient(way).Raft(ctx)
	if err != nil {
		return err
	}
	way.up.Store(true)
	defer way.up.Store(false)
	// The peer answers only to end the stream. Noticing that at once saves the
	// first message after its restart.
	go func() {
		_ = stream.RecvMsg(new(peerpb.Empty)) // whatever it is, the stream is over
		cancel()
	}()
	for {
		messages, err := way.outbox.Take(ctx, nil)
		if err != nil {
			return err
		}
		now, err := l.peers.monitor.Clock().Now()
		if err != nil {
			continue // a node whose clock is out of service says nothing
		}
		if err := stream.Send(&peerpb.RaftFrame{Clock: uint64(now), Messages: messages}); err != nil {
			return err
		}
	}
}

// probe measures the member's clock. It reports false if a node is starting, and
// so waits for the next probe.
func (l *link) probe() (settled bool) {
	p := l.peers
	ctx, cancel := context.WithTimeout(l.ctx, probeTimeout)
	defer cancel()
	record := p.Record()
	req := &peerpb.ProbeRequest{RecordVersion: record.Version}
	if known := l.version.Load(); known != 0 && known < record.Version {
		req.Record = record
	}
	sent := p.Source.Boot()
	resp, err := peerpb.NewPeerClient(l.urgent).Probe(ctx, req)
	received := p.Source.Boot()
	if l.ctx.Err() != nil {
		return true
	}
	status := resp.GetStatus()
	if err == nil {
		l.version.Store(resp.RecordVersion)
		p.monitor.Observe(l.node, hlc.Sample{Wall: time.Unix(0, resp.WallNanos), Sent: sent, Received: received})
		if serves(status) && p.monitor.Status().State.InService() {
			l.calls.Prepare() // or the first call would pay a round trip for it
		}
		if err := p.Adopt(resp.Record); err != nil {
			p.Logger.Error("could not store the cluster's record", "error", err)
		}
	} else {
		status = &kvpb.NodeStatus{State: Unreachable, Reason: kvpb.Describe(err), Version: l.status.Load().Version}
		if l.gossiped.Load() {
			status.Reason += " (gossip still sees it)"
		}
	}
	if serves(status) {
		l.served.Store(int64(received))
	}
	old := l.status.Swap(status)
	if ctx.Err() != nil && old.State == Unreachable { // twice, so not a pause of our own
		l.data.Reset()
		l.urgent.Reset()
	}
	if old.State != status.GetState() && old != unprobed {
		p.Logger.Info("a peer's state changed", "peer", p.Name(l.node), "state", status.GetState(), "reason", status.GetReason())
	}
	return p.monitor.Status().State != hlc.Starting && status.GetState() != hlc.Starting.String()
}
