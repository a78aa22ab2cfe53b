package sim

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// faultTime is how long new faults keep coming.
const faultTime = 10 * time.Second

// world is one seed's cluster. It belongs to the test's goroutine.
type world struct {
	*Cluster
	t      *testing.T
	random *rand.Rand

	admin     *client.Client // no fault is aimed at its machine
	clients   []*client.Client
	clientIPs []netip.Addr
	errands   sync.WaitGroup // the admin's calls, and late healing
	traffic   *traffic
	// timeline says that the timeline and the locks run in place of the lists. All at once would
	// make a seed slow.
	timeline bool

	// began is the origin of the history's times.
	began   time.Time
	history history
	logMu   sync.Mutex // guards history.Log, which errands write too

	climate climate
	skews   []time.Duration // by node
	// era is how far ahead of the true time a clock counts as right.
	era atomic.Int64 // a time.Duration, which the traffic reads too
	// wild is the node with the one bad clock, or -1. It is astray while that is wrong.
	wild   int
	astray bool

	down   map[int]bool // nodes that await a restart, or have left
	paused map[int]bool
	// leaver is the node that is asked to leave, or -1.
	leaver int
	grown  bool // a node has been added
}

func simulate(t *testing.T, seed uint64) {
	w := newWorld(t, seed)
	defer w.saveIfFailed()
	w.startTraffic()
	defer w.traffic.stop()
	w.runFaults(faultTime)
	w.logf("every fault has healed")
	checkDeparture(w)
	checkProgress(w)
	w.traffic.stop()
	w.logf("successes: %v", w.traffic.successes())
	w.completeHistory()
	if err := w.history.check(); err != nil {
		t.Error(err)
	}
	checkReplicas(w)
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 1))
	size := pick(random, 3, 5)
	// A short log makes a node that was away need a snapshot.
	logBytes := pick[int64](random, 16<<10, 256<<10)
	replaceAfter := pick(random, 2*time.Second, node.DefaultReplaceAfter)
	replicas := pick(random, 3, size)

	w := &world{
		t: t, random: random, began: time.Now(), climate: climates[seed%uint64(len(climates))],
		timeline: seed%3 == 0, wild: -1, leaver: -1, down: map[int]bool{}, paused: map[int]bool{},
	}
	if w.climate.wild == oneWild {
		w.wild = random.IntN(size)
	}
	w.history = history{Seed: seed, Clocks: clockHistory{Wild: w.wild, InSync: w.climate.wild == noneWild, Upsets: map[int][]period{}}}
	w.logf("%s; %d nodes, %d replicas, %d bytes of log, replaced after %v", w.climate.name, size, replicas, logBytes, replaceAfter)
	w.Cluster = NewCluster(t, seed, func(_ int, cfg *node.Config) {
		cfg.MaxOffset, cfg.LogBytes, cfg.ReplaceAfter = maxOffset, logBytes, replaceAfter
	})
	w.BeforeStart = w.skewAtFirstBoot
	for range size + 1 { // one may be added
		w.skews = append(w.skews, between(random, -w.climate.skew, w.climate.skew))
	}
	for range size {
		w.Add()
	}
	w.AwaitFormed()
	addresses := w.Addresses()
	w.admin, _ = w.Client(client.Config{Endpoints: addresses})
	w.must("set the replicas and the retention", func(ctx context.Context) error {
		_, err := w.admin.Configure(ctx, &kvpb.Settings{Replicas: uint32(replicas), RetentionMs: uint64(retention.Milliseconds())})
		return err
	})
	// Each prefers another node, and only some go straight to leaders.
	for i := range 3 {
		kv, ip := w.Client(client.Config{Endpoints: append(addresses[i:size:size], addresses[:i]...), OnlyEndpoints: i > 0})
		w.clients, w.clientIPs = append(w.clients, kv), append(w.clientIPs, ip)
	}
	for _, key := range w.splits() {
		w.must("split at "+key, func(ctx context.Context) error {
			_, err := w.admin.Split(ctx, key)
			return err
		})
	}
	if random.IntN(6) > 0 {
		strike{world: w, random: w.fork()}.reroute()
	}
	return w
}

// skewAtFirstBoot gives a new machine its skew before its node starts, to which it would be a step.
func (w *world) skewAtFirstBoot(i int, cfg *node.Config) {
	first := i == len(w.Machines)
	if w.boot(i, cfg); first {
		w.Machines[i].Clock.SetOffset(w.rightOffset(i))
	}
}

// fork returns a generator for another goroutine, or for draws that must shift no later ones.
func (w *world) fork() *rand.Rand { return rand.New(rand.NewPCG(w.random.Uint64(), 0)) }

// must repeats a call until it succeeds, and fails the test after a minute.
func (w *world) must(what string, call func(context.Context) error) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		w.supervise()
		ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Second)
		err := call(ctx)
		if cancel(); err == nil {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("could not %s: %v", what, err)
		}
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
