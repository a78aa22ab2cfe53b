package sim

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// faultTime is how long new faults keep coming.
const faultTime = 12 * time.Second

// world is one seed's cluster. It belongs to the test's goroutine.
type world struct {
	*Cluster
	t      *testing.T
	random *rand.Rand

	admin     *client.Client // no fault is aimed at its machine
	clients   []*client.Client
	clientIPs []netip.Addr
	errands   sync.WaitGroup // the admin's calls

	down map[int]bool // nodes that await a restart, or have left
	// wild is the one node whose clock may leave the max offset.
	wild int
	// leaver is the node that is asked to leave, or -1.
	leaver int
	grown  bool // a node has been added
}

func simulate(t *testing.T, seed uint64) {
	w := newWorld(t, seed)
	load := startTraffic(w)
	defer load.stop()
	w.runFaults(faultTime)
	t.Log("every fault has healed")
	checkDeparture(w)
	checkProgress(w, load)
	load.stop()
	checkFailures(w, load)
	checkCounters(w, load)
	checkBank(w, load)
	checkLists(w, load)
	checkReplicas(w)
	t.Logf("acknowledged: %d increments, %d transfers, %d audits, %d list transactions", load.increments.Load(), load.transfers.Load(), load.audits.Load(), load.appends.Load())
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 1))
	size := pick(random, 3, 5)
	// A short log makes a node that was away need a snapshot.
	logBytes := pick[int64](random, 16<<10, 256<<10)
	replaceAfter := pick(random, 2*time.Second, node.DefaultReplaceAfter)
	replicas := pick(random, 3, size)
	t.Logf("%d nodes, %d replicas, %d bytes of log, replaced after %v", size, replicas, logBytes, replaceAfter)

	w := &world{t: t, random: random, down: map[int]bool{}, wild: random.IntN(size), leaver: -1}
	w.Cluster = NewCluster(t, seed, func(_ int, cfg *node.Config) { cfg.LogBytes, cfg.ReplaceAfter = logBytes, replaceAfter })
	for range size {
		w.Add()
	}
	w.AwaitFormed()
	addresses := w.Addresses()
	w.admin, _ = w.Client(client.Config{Endpoints: addresses})
	w.must("set the replicas", func(ctx context.Context) error {
		_, err := w.admin.Configure(ctx, &kvpb.Settings{Replicas: uint32(replicas)})
		return err
	})
	// Each prefers another node, and only some go straight to leaders.
	for i := range 3 {
		kv, ip := w.Client(client.Config{Endpoints: append(addresses[i:size:size], addresses[:i]...), OnlyEndpoints: i > 0})
		w.clients, w.clientIPs = append(w.clients, kv), append(w.clientIPs, ip)
	}
	return w
}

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
