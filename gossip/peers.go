package gossip

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/memberlist"
)

// Peer is one run of a node.
type Peer struct {
	ID            uint64
	Boot          uint64 // rises with each restart
	Address       string // for gRPC
	GossipAddress string
}

// A memberlist name includes Boot because memberlist rejects a known name at a
// new address. To memberlist, a restarted node is simply another node.
const nameFormat = "%d-%d"

func (p Peer) name() string { return fmt.Sprintf(nameFormat, p.ID, p.Boot) }

// peerOf copies what it needs from n, which memberlist goes on changing.
func peerOf(n *memberlist.Node) (Peer, bool) {
	p := Peer{Address: string(n.Meta), GossipAddress: n.Address()}
	_, err := fmt.Sscanf(n.Name, nameFormat, &p.ID, &p.Boot)
	return p, err == nil
}

// metadata is a memberlist.Delegate that publishes the node's gRPC address and
// takes no part in broadcasts.
type metadata string

func (m metadata) NodeMeta(int) []byte           { return []byte(m) }
func (metadata) NotifyMsg([]byte)                {}
func (metadata) GetBroadcasts(int, int) [][]byte { return nil }
func (metadata) LocalState(bool) []byte          { return nil }
func (metadata) MergeRemoteState([]byte, bool)   {}

// roster is a memberlist.EventDelegate that tracks the live peers. Memberlist
// calls it under its own lock, so it only records a change and signals it.
type roster struct {
	self    uint64
	changed chan struct{}

	mu   sync.Mutex      // guards live
	live map[string]Peer // by memberlist name
}

func newRoster(self uint64) *roster {
	return &roster{self: self, changed: make(chan struct{}, 1), live: make(map[string]Peer)}
}

func (r *roster) NotifyJoin(n *memberlist.Node)   { r.record(n, true) }
func (r *roster) NotifyUpdate(n *memberlist.Node) { r.record(n, true) }
func (r *roster) NotifyLeave(n *memberlist.Node)  { r.record(n, false) }

func (r *roster) record(n *memberlist.Node, alive bool) {
	p, ok := peerOf(n)
	if !ok || p.ID == r.self {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if alive {
		r.live[n.Name] = p
	} else {
		delete(r.live, n.Name)
	}
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *roster) peers() []Peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	latestFirst := slices.SortedFunc(maps.Values(r.live), func(a, b Peer) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(b.Boot, a.Boot))
	})
	return slices.CompactFunc(latestFirst, func(a, b Peer) bool { return a.ID == b.ID })
}

// notify calls onChange after changes, until ctx ends.
func (r *roster) notify(ctx context.Context, onChange func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
			onChange()
		}
	}
}
