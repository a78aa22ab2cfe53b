package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/test/lists"
)

const (
	// callTimeout outlasts a failover, so that calls are resent. hastyTimeout does not, so
	// that outcomes stay unknown, and new calls keep reaching a node that is cut off.
	callTimeout, hastyTimeout = 3 * time.Second, 400 * time.Millisecond
	// thinkTime is the longest pause between a worker's calls. It sets a seed's cost.
	thinkTime = 200 * time.Millisecond
)

// traffic calls the cluster, and notes what it is told. It judges nothing.
type traffic struct {
	// Stopping lets the calls under way finish, so that few outcomes are unknown.
	stop, stopWatches func()
	running           context.Context
	workers           sync.WaitGroup

	began  time.Time
	lists  *lists.Traffic
	lastID atomic.Int64
	wild   wildness

	mu        sync.Mutex // guards the rest, and what it adds to the history
	history   *history
	succeeded map[string]int   // by kind
	doors     []*client.Client // each reaches one node, from a machine that no fault is aimed at
}

// worker makes one call at a time.
type worker struct {
	*traffic
	random  *rand.Rand
	kv      *client.Client
	session *lists.Session
}

// kind is a kind of call, which reports whether it succeeded.
type kind struct {
	name string
	call func(worker, context.Context) (bool, error)
}

func (*traffic) kinds() []kind {
	return []kind{
		{"increments", worker.increment},
		{"gets", worker.get},
		{"transactions", worker.transact},
		{"transactions", worker.transact},
		{"reads of the past", worker.revisit},
	}
}

func anyKey(random *rand.Rand) string {
	return pick(random, counter(random.IntN(counters)), lists.Key(random.IntN(lists.Lanes)), lists.Key(random.IntN(lists.Lanes)))
}

func (w *world) startTraffic() {
	tr := &traffic{began: time.Now(), lists: lists.NewTraffic(), wild: w.climate.wild, history: &w.history, succeeded: map[string]int{}}
	w.traffic, w.began = tr, tr.began
	running, cancel := context.WithCancel(context.Background())
	watching, cancelWatches := context.WithCancel(context.Background())
	var watches sync.WaitGroup
	tr.running, tr.stop, tr.stopWatches = running, func() { cancel(); tr.workers.Wait() }, func() { cancelWatches(); watches.Wait() }
	for i := range w.Machines {
		tr.visit(w, i)
	}
	for _, kv := range w.clients {
		watch := tr.lists.Watch(kv)
		watches.Go(func() { tr.note("watches", false, watch(watching)) })
		for _, kind := range tr.kinds() {
			tr.repeat(worker{tr, w.fork(), kv, tr.lists.NewSession()}, kind)
		}
	}
}

// visit adds a door to a node, and begins to read its clock.
func (tr *traffic) visit(w *world, node int) {
	door, _ := w.Client(client.Config{Endpoints: w.Addresses()[node : node+1], OnlyEndpoints: true})
	tr.locked(func() { tr.doors = append(tr.doors, door) })
	name, clock := w.Config(node).Name, w.Machines[node].Clock
	tr.repeat(worker{traffic: tr, random: rand.New(rand.NewPCG(w.history.Seed, uint64(node))), kv: door}, kind{"readings of clocks", func(w worker, ctx context.Context) (bool, error) {
		return w.readClock(ctx, node, name, clock)
	}})
}

func (tr *traffic) repeat(w worker, k kind) {
	tr.workers.Go(func() {
		for rpc.Sleep(tr.running, between(w.random, time.Millisecond, thinkTime)) == nil {
			w.do(k, callTimeout)
		}
	})
}

func (w worker) do(k kind, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	succeeded, err := k.call(w, ctx)
	w.note(k.name, succeeded, err)
}

func (tr *traffic) note(kind string, succeeded bool, err error) {
	tr.locked(func() {
		if succeeded {
			tr.succeeded[kind]++
		}
		if !excused(err) {
			tr.history.Surprises = append(tr.history.Surprises, fmt.Sprintf("among the %s, at %v: %v", kind, time.Since(tr.began), err))
		}
	})
}

func excused(err error) bool {
	return err == nil || errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrUnknownOutcome) || errors.Is(err, context.DeadlineExceeded)
}

func (tr *traffic) successes() (counts map[string]int) {
	tr.locked(func() { counts = maps.Clone(tr.succeeded) })
	return counts
}

func (tr *traffic) allDoors() (doors []*client.Client) {
	tr.locked(func() { doors = tr.doors })
	return doors
}

func (tr *traffic) locked(do func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	do()
}

// alone keeps a call from leaning on its client's session.
func alone() client.Option { return client.WithSession(client.NewSession()) }
