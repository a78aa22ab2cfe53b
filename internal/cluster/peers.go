package cluster

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/gossip"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Peers keeps a link to each other member, at its latest known address.
type Peers struct {
	Local
	ID      uint64
	monitor *hlc.Monitor

	changed chan struct{} // the record or the gossip has news
	links   atomic.Pointer[map[uint64]*link]
}

// NewPeers returns the peers of a node that has a cluster. Links come with Run.
func NewPeers(local Local, monitor *hlc.Monitor) *Peers {
	p := &Peers{Local: local, monitor: monitor, changed: make(chan struct{}, 1)}
	p.ID = ByUID(p.Record(), local.Self.Uid).Id
	p.links.Store(&map[uint64]*link{})
	return p
}

// Record returns this node's copy of the cluster's record. It must not be modified.
func (p *Peers) Record() *peerpb.ClusterRecord { return p.Dir.Identity().Cluster }

// Adopt stores a copy of the record if it is newer.
func (p *Peers) Adopt(record *peerpb.ClusterRecord) error {
	if record.GetVersion() <= p.Record().Version {
		return nil
	}
	defer p.Changed()
	return p.Dir.Update(func(id *peerpb.Identity) error {
		if record.Version > id.Cluster.Version {
			id.Cluster = record
		}
		return nil
	})
}

// Changed has Run look at the members and their addresses again.
func (p *Peers) Changed() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// Run keeps the links until ctx ends. alive lists the peers that gossip sees.
func (p *Peers) Run(ctx context.Context, alive func() []gossip.Peer) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		gossiped := map[uint64]string{}
		for _, peer := range alive() {
			gossiped[peer.ID] = peer.Address
		}
		links := maps.Clone(*p.links.Load())
		for _, m := range p.Record().Members {
			if m.Id == p.ID {
				continue
			}
			old := links[m.Id]
			address, seen := gossiped[m.Id]
			if !seen {
				address = m.Address
			}
			if old == nil || old.address != address {
				l, err := p.newLink(ctx, m.Id, address)
				if err != nil {
					return fmt.Errorf("node %d: %w", m.Id, err)
				}
				running.Go(l.run)
				if links[m.Id] = l; old != nil {
					old.cancel()
					p.Logger.Info("a peer has moved", "peer", m.Name, "address", address)
				}
			}
			links[m.Id].gossiped.Store(seen)
		}
		for id, l := range links {
			if ByID(p.Record(), id) == nil {
				l.cancel()
				delete(links, id)
			}
		}
		p.links.Store(&links)
		select {
		case <-p.changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *Peers) link(node uint64) (*link, error) {
	if l := (*p.links.Load())[node]; l != nil {
		return l, nil
	}
	return nil, kvpb.Unavailable("node %d is not known here yet", node)
}

// Name returns a member's name.
func (p *Peers) Name(node uint64) string {
	if m := ByID(p.Record(), node); m != nil {
		return m.Name
	}
	return fmt.Sprint(node)
}

// Address returns the address at which another member is being reached.
func (p *Peers) Address(node uint64) string {
	if l, err := p.link(node); err == nil {
		return l.address
	}
	return ByID(p.Record(), node).GetAddress()
}

// Unreachable is the state of a member whose last probe failed.
const Unreachable = "unreachable"

// Status returns what another member last said of itself. It must not be modified.
func (p *Peers) Status(node uint64) *kvpb.NodeStatus {
	if l, err := p.link(node); err == nil {
		return l.status.Load()
	}
	return unprobed
}

var unprobed = &kvpb.NodeStatus{State: Unreachable, Reason: "it has not been probed yet"}

// Alive reports whether a member is this node, or answers it.
func (p *Peers) Alive(node uint64) bool { return node == p.ID || p.Status(node).State != Unreachable }

// RecordHasSpread reports whether a majority of the members, this node not
// counted, have stored its copy of the record or a newer one.
func (p *Peers) RecordHasSpread() bool {
	record, holders := p.Record(), 0
	for _, m := range record.Members {
		if l, err := p.link(m.Id); err == nil && l.version.Load() >= record.Version {
			holders++
		}
	}
	return holders > len(record.Members)/2
}

// AwayFor returns how long another member has been unreachable or out of service,
// as far as this node has been there to see.
func (p *Peers) AwayFor(node uint64) time.Duration {
	l, err := p.link(node)
	if err != nil || serves(l.status.Load()) {
		return 0
	}
	return p.Source.Boot() - time.Duration(l.served.Load())
}

// InService lists the other members that answer, and say that they serve.
func (p *Peers) InService() (nodes []uint64) {
	for _, m := range p.Record().Members {
		if serves(p.Status(m.Id)) {
			nodes = append(nodes, m.Id)
		}
	}
	return nodes
}

func serves(status *kvpb.NodeStatus) bool {
	return status.GetState() == hlc.Serving.String() || status.GetState() == hlc.Unverified.String()
}

// Call sends a request to another member. An error in the answer is left there.
func (p *Peers) Call(ctx context.Context, node uint64, req *peerpb.RangeRequest) (*peerpb.RangeResponse, error) {
	l, err := p.link(node)
	if err != nil {
		return nil, err
	}
	resp := new(peerpb.RangeResponse)
	err = l.calls.Call(ctx, req, resp)
	if e := kvpb.AsError(err); e != nil && !e.Retryable() {
		// A stranger at the member's address is no fault of the caller's.
		err = kvpb.Unavailable("node %d at %s: %v", node, l.address, e)
	}
	return resp, err
}

// callAllTimeout is how long a frozen node can hold up a call to every node.
const callAllTimeout = 250 * time.Millisecond

// CallAll sends a request to each member in service, and returns the answers that
// come in time. Each answer moves this node's clock past its sender's.
func (p *Peers) CallAll(ctx context.Context, req *peerpb.RangeRequest) (answers []*peerpb.RangeResponse) {
	ctx, cancel := context.WithTimeout(ctx, callAllTimeout)
	defer cancel()
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, node := range p.InService() {
		calls.Go(func() {
			if resp, err := p.Call(ctx, node, req); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers = append(answers, resp)
			}
		})
	}
	calls.Wait()
	return answers
}

// Send queues a Raft message, and reports false if the link is down or full.
func (p *Peers) Send(node uint64, m *peerpb.RaftMessage) bool {
	l, err := p.link(node)
	if err != nil {
		return false
	}
	// A beat may overtake entries: it names only what its follower is known to hold.
	way := l.urgent
	if m.Raft != nil || m.Post != nil {
		way = l.data
	}
	return way.up.Load() && way.outbox.Offer(m, m.SizeVT()) == nil
}

// SendSnapshot streams a snapshot on a connection of its own, so that entries do
// not queue behind it.
func (p *Peers) SendSnapshot(ctx context.Context, node uint64, write func(send func(*peerpb.SnapshotChunk) error) error) error {
	conn, err := p.dial(node, p.Address(node))
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // the receiver's answer is the outcome
	stream, err := peerpb.NewPeerClient(conn).Snapshot(ctx)
	if err != nil {
		return err
	}
	var sendErr error
	err = write(func(chunk *peerpb.SnapshotChunk) error {
		now, err := p.monitor.Clock().Now()
		if err != nil {
			return err
		}
		chunk.Clock = uint64(now)
		sendErr = stream.Send(chunk)
		return sendErr
	})
	if err == nil || sendErr != nil { // only the receiver knows why Send failed
		_, err = stream.CloseAndRecv()
	}
	return err
}

func (p *Peers) dial(node uint64, address string) (*rpc.Conn, error) {
	options := p.Dial
	headers := map[string]string{rpc.ClusterHeader: p.Record().Id, rpc.FromHeader: fmt.Sprint(p.ID), rpc.ToHeader: fmt.Sprint(node)}
	options.Headers = func() map[string]string { return headers }
	return rpc.Dial(address, options)
}
