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
	"github.com/tidemark-kv/tidemark/test/load"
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
	// These are nil in the seeds that run the lists.
	timeline *load.Timeline
	locks    *load.Locks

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

func (w *world) kinds() []kind {
	kinds := []kind{{"increments", worker.increment}, {"gets", worker.get}}
	if w.timeline {
		return kinds
	}
	return append(kinds, kind{"transactions", worker.transact}, kind{"transactions", worker.transact}, kind{"reads of the past", worker.revisit})
}

// goals returns groups of kinds. A cluster that works gets something of each group done.
func (w *world) goals() (groups [][]string) {
	for _, kind := range w.kinds() {
		groups = append(groups, []string{kind.name})
	}
	if w.timeline {
		groups = append(groups, load.EditKinds(), load.LookKinds(), []string{load.FencedWrite})
	}
	return groups
}

// splits returns where ranges begin, so that calls cross them from the start.
func (w *world) splits() []string {
	if w.timeline {
		return load.TimelineSplits()
	}
	return []string{lists.Key(lists.Lanes / 3), lists.Key(2 * lists.Lanes / 3)}
}

// anyKey returns one that has traffic.
func (s strike) anyKey() string {
	switch {
	case s.random.IntN(3) == 0:
		return counter(s.random.IntN(counters))
	case s.timeline:
		return load.TimelineKey(s.random)
	}
	return lists.Key(s.random.IntN(lists.Lanes))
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
	watch := func(run func(context.Context) error) {
		watches.Go(func() { tr.note("watches", false, run(watching)) })
	}
	if w.timeline {
		w.startTimeline()
		watch(tr.timeline.Watch)
	}
	for _, kv := range w.clients {
		if !w.timeline {
			watch(tr.lists.Watch(kv))
		}
		for _, kind := range w.kinds() {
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
	if succeeded {
		tr.count(kind)
	}
	if !excused(err) {
		tr.surprise(kind, err)
	}
}

func (tr *traffic) count(kind string) { tr.locked(func() { tr.succeeded[kind]++ }) }

func (tr *traffic) surprise(kind string, err error) {
	tr.locked(func() {
		tr.history.Surprises = append(tr.history.Surprises, fmt.Sprintf("among the %s, at %v: %v", kind, time.Since(tr.began), err))
	})
}

// overtaken reports whether a transaction may have failed because the cluster's time leapt past its deadline.
func (tr *traffic) overtaken(err error) bool {
	return tr.wild == anyWild && errors.Is(err, client.ErrTimestampRefused)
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

func (tr *traffic) anyDoor(random *rand.Rand) *client.Client { return pick(random, tr.allDoors()...) }

func (tr *traffic) locked(do func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	do()
}

// alone keeps a call from leaning on its client's session.
func alone() client.Option { return client.WithSession(client.NewSession()) }
