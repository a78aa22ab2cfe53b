package gossip

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/network"
)

const (
	keySize = 32
	// defaultPeriod is the time between pings. Other timings are multiples of it.
	defaultPeriod = 500 * time.Millisecond
	// streamTimeout bounds an exchange of member lists, and a name lookup.
	streamTimeout = 2 * time.Second
)

// Config describes a node to gossip. ClusterID, Self and Bind are required. The
// functions may be called concurrently, also before [Start] returns, and should
// not block.
type Config struct {
	// ClusterID labels all traffic. Traffic with another label is dropped.
	ClusterID string
	// Self is this node. Its GossipAddress is ignored.
	Self Peer
	// Bind is the host:port to listen on, for both TCP and UDP. Port 0 picks one.
	Bind string
	// Advertise is the host:port that peers should use. A name is resolved once,
	// at start. It defaults to Bind, and port 0 means the port that was bound.
	Advertise string
	// Key, if set, is 32 bytes that encrypt and authenticate all traffic.
	Key []byte
	// Seeds returns gossip addresses, which may use host names. Any that is not a
	// live peer is tried every two seconds, which is what heals a long partition.
	Seeds func() []string

	// Network defaults to [network.System].
	Network network.Network
	// Source is the machine's clocks. It defaults to [hlc.System].
	Source hlc.Source
	// Stamp gives the hybrid clock for an acknowledgement. If it fails, the
	// acknowledgement carries only the wall clock.
	Stamp func() (hlc.Timestamp, error)
	// Receive is given the hybrid clock of each acknowledgement that has one.
	Receive func(hlc.Timestamp) error
	// Observe is given the wall clock of each acknowledgement, even if Receive
	// refuses its stamp: a bad clock is the one that most needs measuring.
	Observe func(node uint64, s hlc.Sample)

	// OnChange is called after the peers change, once for a burst of changes and
	// never concurrently. It may call [Gossip.Peers], but not [Gossip.Close].
	OnChange func()
	// Blocked injects a partition: while it is true, all traffic is dropped.
	Blocked func() bool
	// Logger defaults to [slog.Default]. Memberlist's log goes to it at debug level.
	Logger *slog.Logger

	period time.Duration // shortened by tests
}

func (c *Config) validate() error {
	switch {
	case c.ClusterID == "" || len(c.ClusterID) > memberlist.LabelMaxSize:
		return fmt.Errorf("the cluster ID must be 1 to %d bytes", memberlist.LabelMaxSize)
	case len(c.Key) != 0 && len(c.Key) != keySize:
		return fmt.Errorf("the key must be %d bytes, not %d", keySize, len(c.Key))
	case len(c.Self.Address) > memberlist.MetaMaxSize:
		return fmt.Errorf("the node's address must be at most %d bytes", memberlist.MetaMaxSize)
	case c.Bind == "":
		return errors.New("no address to bind")
	}
	return nil
}

func (c *Config) setDefaults() {
	if c.Source == nil {
		c.Source = hlc.System()
	}
	if c.Blocked == nil {
		c.Blocked = func() bool { return false }
	}
	c.Network = cmp.Or(c.Network, network.System())
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.period = cmp.Or(c.period, defaultPeriod)
}

func (c *Config) libraryLogger() *log.Logger {
	return slog.NewLogLogger(c.Logger.Handler(), slog.LevelDebug)
}

func (c *Config) memberlist(t *transport, peers *roster) *memberlist.Config {
	m := memberlist.DefaultLANConfig()
	m.Name = c.Self.name()
	m.Label = c.ClusterID
	m.SecretKey = c.Key
	m.Logger = c.libraryLogger()
	m.Transport = t
	m.Delegate = metadata(c.Self.Address)
	m.Events = peers
	m.Ping = clockCarrier{c}

	m.TCPTimeout = streamTimeout
	m.ProbeInterval = c.period
	m.ProbeTimeout = c.period / 2
	m.GossipInterval = c.period / 5
	m.PushPullInterval = 20 * c.period
	m.GossipToTheDeadTime = 20 * c.period
	return m
}
