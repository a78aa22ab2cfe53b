package sim

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"
)

// Link is the state of one direction between two machines. The zero value is healthy.
type Link struct {
	// Cut loses packets. Streams hold their bytes until it ends, as TCP does.
	Cut bool
	// Latency is added to every trip.
	Latency time.Duration
	// Bursty holds what is sent for most of the time, and then lets it all through.
	Bursty bool
	// Delay is the most that is added at random. Packets overtake each other.
	Delay time.Duration
	// Loss and Duplication are a packet's chances, from 0 to 1. A stream resends what
	// is lost, which holds up all that follows it.
	Loss, Duplication float64
}

// Even a healthy trip takes time, or an exchange of messages could stop the clock.
const minTrip, tripJitter = 200 * time.Microsecond, 600 * time.Microsecond

// resendTime is how long a stream takes to make up for a loss.
const resendTime = 60 * time.Millisecond

// Bursty links are all open for the first burstTime of each burstPeriod.
const burstTime, burstPeriod = 15 * time.Millisecond, 80 * time.Millisecond

type direction struct{ from, to netip.Addr }

// Network joins machines in memory. It starts no lasting goroutine.
type Network struct {
	mu        sync.Mutex // guards the hosts and their sockets too
	random    *rand.Rand
	links     map[direction]Link
	dark      map[netip.Addr]bool // machines without power, which do not even refuse
	paused    map[netip.Addr]bool
	listeners map[netip.AddrPort]*listener
	sockets   map[netip.AddrPort]*packetSocket
	conns     map[*conn]bool
}

// NewNetwork returns a healthy network.
func NewNetwork(seed uint64) *Network {
	return &Network{
		random: rand.New(rand.NewPCG(seed, 0)), links: map[direction]Link{}, dark: map[netip.Addr]bool{}, paused: map[netip.Addr]bool{},
		listeners: map[netip.AddrPort]*listener{}, sockets: map[netip.AddrPort]*packetSocket{}, conns: map[*conn]bool{},
	}
}

// Change edits the link from one machine to another.
func (n *Network) Change(from, to netip.Addr, edit func(*Link)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	link := n.links[direction{from, to}]
	edit(&link)
	n.links[direction{from, to}] = link
	n.wakeAll()
}

// Reset breaks a machine's connections, and loses what is in flight on them.
func (n *Network) Reset(machine netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.local.Addr() == machine {
			c.reset()
		}
	}
}

// SetPaused holds all that a machine sends and is sent, or ends that. Its kernel still
// accepts connections.
func (n *Network) SetPaused(machine netip.Addr, paused bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.paused[machine] = paused
	n.wakeAll()
}

// Host is one run of a process on a machine, and implements network.Network.
type Host struct {
	net       *Network
	ip        netip.Addr
	unplugged bool
}

// Host powers a machine up. An earlier host at the address must have been unplugged.
func (n *Network) Host(ip netip.Addr) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.dark, ip)
	n.wakeAll()
	return &Host{net: n, ip: ip}
}

// Unplug cuts the host off for good, and frees its ports. If the power went too,
// its peers notice nothing but silence until the machine has a new host.
func (h *Host) Unplug(powerCut bool) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	h.unplugged, n.dark[h.ip] = true, powerCut
	for address := range n.listeners {
		if address.Addr() == h.ip {
			delete(n.listeners, address)
		}
	}
	for address := range n.sockets {
		if address.Addr() == h.ip {
			delete(n.sockets, address)
		}
	}
	for c := range n.conns {
		if c.local.Addr() == h.ip {
			c.reset()
		}
	}
}

// bindable parses an address for the host to listen on.
func (h *Host) bindable(address string) (netip.AddrPort, error) {
	at, err := netip.ParseAddrPort(address)
	if err == nil && (at.Addr() != h.ip || at.Port() == 0) {
		err = &net.AddrError{Err: "not a fixed port of this machine", Addr: address}
	}
	return at, err
}

// The rest need mu.

func (n *Network) joined(from, to netip.Addr) bool {
	return !n.links[direction{from, to}].Cut && !n.dark[from] && !n.dark[to]
}

func (n *Network) passes(from, to netip.Addr) bool {
	return n.joined(from, to) && !n.paused[from] && !n.paused[to]
}

func (n *Network) loses(from, to netip.Addr) bool {
	return n.random.Float64() < n.links[direction{from, to}].Loss
}

func (n *Network) trip(from, to netip.Addr) time.Duration {
	link := n.links[direction{from, to}]
	trip := minTrip + link.Latency + time.Duration(n.random.Int64N(int64(tripJitter+link.Delay)))
	if phase := time.Duration(time.Now().UnixNano()) % burstPeriod; link.Bursty && phase > burstTime {
		trip += burstPeriod - phase
	}
	return trip
}

func (n *Network) wakeAll() {
	for c := range n.conns {
		c.wake()
	}
}
