package gossip

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

const testPeriod = 50 * time.Millisecond

func config(id uint64, seeds ...string) Config {
	return Config{
		ClusterID: "test",
		Self:      Peer{ID: id, Boot: 1, Address: "grpc-" + strconv.FormatUint(id, 10)},
		Bind:      "127.0.0.1:0",
		Seeds:     func() []string { return seeds },
		Logger:    slog.New(slog.DiscardHandler),
		period:    testPeriod,
	}
}

func start(t *testing.T, cfg Config) *Gossip {
	t.Helper()
	g, err := Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (g *Gossip) self() Peer {
	p := g.cfg.Self
	p.GossipAddress = g.Addr()
	return p
}

// awaitGroup waits until each of group, given in order of ID, sees exactly the rest.
func awaitGroup(t *testing.T, group ...*Gossip) {
	t.Helper()
	for _, g := range group {
		var want []Peer
		for _, other := range group {
			if other != g {
				want = append(want, other.self())
			}
		}
		eventually(t, "the peers of "+g.cfg.Self.name(), func() bool { return slices.Equal(g.Peers(), want) })
	}
}

func TestDiscoveryAndLeaving(t *testing.T) {
	t.Parallel()
	var watched atomic.Pointer[Gossip]
	var reported atomic.Int32
	cfg := config(1)
	cfg.OnChange = func() { reported.Store(int32(len(watched.Load().Peers()))) }
	a := start(t, cfg)
	watched.Store(a)
	b := start(t, config(2, "no port", a.Addr()))
	c := start(t, config(3, strings.Replace(b.Addr(), "127.0.0.1", "localhost", 1)))
	awaitGroup(t, a, b, c)
	eventually(t, "OnChange to see two peers", func() bool { return reported.Load() == 2 })

	c.Close()
	awaitGroup(t, a, b)
	eventually(t, "OnChange to see one peer", func() bool { return reported.Load() == 1 })
}

func TestDeathAndHealingAfterALongPartition(t *testing.T) {
	t.Parallel()
	var blocked atomic.Bool
	a := start(t, config(1))
	b := start(t, config(2, a.Addr()))
	cfg := config(3, a.Addr())
	cfg.Blocked = blocked.Load
	c := start(t, cfg)
	awaitGroup(t, a, b, c)

	blocked.Store(true)
	awaitGroup(t, a, b)
	awaitGroup(t, c)
	// Memberlist shows nothing when it forgets the dead, so wait that out.
	time.Sleep(2 * c.cfg.memberlist(nil, nil).GossipToTheDeadTime)
	if peers := c.Peers(); len(peers) != 0 {
		t.Fatalf("a blocked node found %v", peers)
	}
	blocked.Store(false)
	awaitGroup(t, a, b, c)
}

func TestReturnAtANewAddress(t *testing.T) {
	t.Parallel()
	a := start(t, config(1))
	old := start(t, config(2, a.Addr()))
	awaitGroup(t, a, old)

	// The old run stays up, as one that crashed seems to for a while.
	cfg := config(2, a.Addr())
	cfg.Self.Boot, cfg.Self.Address = 2, "grpc-moved"
	moved := start(t, cfg)
	awaitGroup(t, a, moved)

	old.Close()
	eventually(t, "the old run to go", func() bool { return a.list.NumMembers() == 2 })
	awaitGroup(t, a, moved)
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	key := bytes.Repeat([]byte{1}, keySize)
	cfg := config(1)
	cfg.Key = key
	a := start(t, cfg)
	for name, change := range map[string]func(*Config){
		"another cluster": func(c *Config) { c.ClusterID, c.Key = "other", key },
		"another key":     func(c *Config) { c.Key = bytes.Repeat([]byte{2}, keySize) },
		"no key":          func(*Config) {},
	} {
		cfg := config(9)
		change(&cfg)
		stranger := start(t, cfg)
		if _, err := stranger.list.Join([]string{a.Addr()}); err == nil || len(stranger.Peers())+len(a.Peers()) != 0 {
			t.Errorf("%s: joining gave %v, and the peers %v and %v", name, err, stranger.Peers(), a.Peers())
		}
	}
	cfg = config(2, a.Addr())
	cfg.Key = key
	awaitGroup(t, a, start(t, cfg))
}

// lateSource is slow to read Boot, like a process that is short of CPU.
type lateSource struct{ hlc.Source }

func (s lateSource) Boot() time.Duration {
	time.Sleep(20 * time.Millisecond)
	return s.Source.Boot()
}

func TestAcknowledgementsCarryClocks(t *testing.T) {
	t.Parallel()
	const skew, stamp = time.Hour, hlc.Timestamp(42)
	var stamping atomic.Bool
	cfg := config(1)
	cfg.Source = hlc.NewSkewed(hlc.System(), skew)
	cfg.Stamp = func() (hlc.Timestamp, error) {
		if !stamping.Load() {
			return stamp + 1, hlc.ErrSuspended
		}
		return stamp, nil
	}
	a := start(t, cfg)

	var samples, stamps atomic.Int32
	var mu sync.Mutex
	var offsets []hlc.Offset
	cfg = config(2, a.Addr())
	cfg.Source = lateSource{hlc.System()}
	cfg.Observe = func(node uint64, s hlc.Sample) {
		o := s.Offset(hlc.System())
		o.Node = node
		mu.Lock()
		defer mu.Unlock()
		offsets = append(offsets, o)
		samples.Add(1)
	}
	cfg.Receive = func(ts hlc.Timestamp) error {
		if ts != stamp {
			t.Errorf("received the stamp %d, want %d", ts, stamp)
		}
		stamps.Add(1)
		return hlc.ErrTooFarAhead
	}
	start(t, cfg)

	eventually(t, "samples from a suspended clock", func() bool { return samples.Load() >= 3 })
	unstamped := samples.Load()
	stamping.Store(true)
	eventually(t, "samples with refused stamps", func() bool { return stamps.Load() >= 3 && samples.Load() >= unstamped+3 })

	mu.Lock()
	defer mu.Unlock()
	for _, o := range offsets {
		if o.Node != 1 || (o.Offset-skew).Abs() > o.Error+time.Millisecond {
			t.Errorf("got %v, want node 1 and an error that covers %v", o, skew)
		}
	}
	if !slices.ContainsFunc(offsets, func(o hlc.Offset) bool { return o.Error < 2*testPeriod }) {
		t.Errorf("no sample is precise: %v", offsets)
	}
}

func TestMalformedAcknowledgementsAreIgnored(t *testing.T) {
	ack := encodeAck(time.UnixMicro(5), 7)
	if wall, stamp, ok := decodeAck(append(ack, "a later field"...)); !ok || wall.UnixMicro() != 5 || stamp != 7 {
		t.Errorf("decoded %v, %v, %v", wall, stamp, ok)
	}
	for _, bad := range [][]byte{nil, ack[:ackSize-1], append([]byte{ackVersion + 1}, ack[1:]...)} {
		if _, _, ok := decodeAck(bad); ok {
			t.Errorf("decoded %x", bad)
		}
	}
}

func TestCloseDoesNotWaitForASilentSeed(t *testing.T) {
	t.Parallel()
	seed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	closeLater(t, seed)
	g := start(t, config(1, seed.Addr().String()))
	conn, err := seed.Accept()
	if err != nil {
		t.Fatal(err)
	}
	closeLater(t, conn)

	began := time.Now()
	g.Close()
	if took := time.Since(began); took > streamTimeout/2 {
		t.Errorf("Close took %v", took)
	}
}

func closeLater(t *testing.T, c io.Closer) {
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
}

func TestAdvertisedNameIsResolved(t *testing.T) {
	cfg := config(1)
	cfg.Bind, cfg.Advertise = "localhost:0", "localhost:7421"
	g := start(t, cfg)
	if got, told := g.Addr(), g.list.LocalNode().Address(); got != "127.0.0.1:7421" || told != got {
		t.Errorf("Addr is %s and peers are told %s, want 127.0.0.1:7421", got, told)
	}
}

func TestBadConfig(t *testing.T) {
	taken := start(t, config(1)).Addr()
	for want, change := range map[string]func(*Config){
		"cluster ID":         func(c *Config) { c.ClusterID = "" },
		"must be 32 bytes":   func(c *Config) { c.Key = make([]byte, 16) },
		"at most 512 bytes":  func(c *Config) { c.Self.Address = strings.Repeat("x", 513) },
		"no address to bind": func(c *Config) { c.Bind = "" },
		"missing port":       func(c *Config) { c.Bind = "127.0.0.1" },
		"cannot advertise":   func(c *Config) { c.Advertise = "0.0.0.0:7421" },
		"already in use":     func(c *Config) { c.Bind = taken },
	} {
		cfg := config(2)
		change(&cfg)
		g, err := Start(cfg)
		if err == nil {
			g.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
