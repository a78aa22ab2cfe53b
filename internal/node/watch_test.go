package node_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// follow begins a watch, and returns how to get its next event other than a progress mark.
func follow(t *testing.T, kv *client.Client, span client.Span, options ...client.Option) (next func() (client.Event, error)) {
	ctx, cancel := context.WithCancel(deadline(t))
	pull, stop := iter.Pull2(kv.Watch(ctx, span, append(options, client.Progress(25*time.Second))...))
	t.Cleanup(func() {
		cancel()
		stop()
	})
	first, err, _ := pull() // it is established
	return func() (client.Event, error) {
		for first.Type == client.EventProgress {
			first, err, _ = pull()
		}
		e := first
		first.Type = client.EventProgress
		return e, err
	}
}

// wantEvents compares the keys, timestamps and ends of a watch's next events.
func wantEvents(t *testing.T, next func() (client.Event, error), events ...client.Event) {
	t.Helper()
	for _, want := range events {
		if got := must(next()); got.Key != want.Key || got.Timestamp != want.Timestamp || got.Last != want.Last {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

// replay rebuilds a span from a watch, and keeps what it had at each mark.
type replay struct {
	mu      sync.Mutex
	through hlc.Timestamp
	events  []client.Event
	marks   map[hlc.Timestamp]map[string]string
}

// run reconnects at some of the marks, and fails on an event that is late or repeated.
func (r *replay) run(ctx context.Context, kv *client.Client, span client.Span) error {
	data, seen, latest := map[string]string{}, map[string]bool{}, hlc.Timestamp(0)
	for from := client.Initial(); ; from = client.From(r.through) {
		for e, err := range kv.Watch(ctx, span, from, client.Progress(20*time.Millisecond)) {
			if err != nil {
				return err
			}
			name := fmt.Sprint(e.Type, e.Key, e.Timestamp, e.Version)
			if e.Timestamp < latest || e.Type != client.EventProgress && (e.Timestamp <= r.through || seen[name]) || latest > r.through && e.Timestamp != latest {
				return fmt.Errorf("%+v came at %v, after the mark %v", e, latest, r.through)
			}
			switch latest, seen[name] = e.Timestamp, true; {
			case e.Superseded || e.Type == client.EventProgress:
			case e.Type == client.EventPut:
				data[e.Key] = string(e.Value)
			default:
				delete(data, e.Key)
			}
			r.mu.Lock()
			if e.Type != client.EventProgress {
				r.events = append(r.events, e)
			}
			if e.Last {
				r.through, r.marks[e.Timestamp] = e.Timestamp, maps.Clone(data)
			}
			r.mu.Unlock()
			if e.Last && rand.IntN(200) == 0 {
				break
			}
		}
	}
}

func (r *replay) reached(ts hlc.Timestamp) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.through >= ts
}

func TestAWatchRebuildsEverySnapshotUnderFaults(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(deadline(t))
	defer cancel()
	c := nodetest.Start(t, 4, func(i int, cfg *node.Config) {
		cfg.ClockSkew, cfg.LogBytes = time.Duration(i)*100*time.Millisecond, 256<<10
	})
	kv, random := through(t, c), rand.New(rand.NewPCG(8, 8))
	key := func() string { return fmt.Sprintf("w/%02d", rand.IntN(40)) }
	must(kv.Import(ctx, []client.Version{{Key: key()}, {Key: key()}}))

	// One that goes from node to node, one that has only the third, and one of an idle span.
	clients, spans := []*client.Client{kv, through(t, c, 2), through(t, c, 3)}, []client.Span{client.Prefix("w/"), client.Prefix("w/"), client.Prefix("idle/")}
	replays := make([]replay, len(clients))
	var watching sync.WaitGroup
	for i := range replays {
		replays[i].marks = map[hlc.Timestamp]map[string]string{}
		watching.Go(func() {
			if err := replays[i].run(ctx, clients[i], spans[i]); ctx.Err() == nil {
				t.Errorf("watch %d: %v", i, err)
			}
		})
	}
	caughtUp := func() {
		now := must(kv.Now(ctx))
		for i := range replays {
			nodetest.Eventually(t, "the watch has caught up", func() bool { return replays[i].reached(now) || t.Failed() })
		}
	}
	caughtUp()
	start := must(kv.Now(ctx))
	var writes atomic.Int64
	stop := background(t, 4, func(worker int) {
		var err error
		switch value := fmt.Append(nil, writes.Add(1)); rand.IntN(5) {
		case 0:
			_, err = kv.Put(ctx, key(), value, client.TTL(time.Duration(1+rand.IntN(40))*time.Millisecond))
		case 1:
			_, err = kv.Delete(ctx, key())
		case 2:
			at := c.Node(3).Clock().Physical().Add(-time.Duration(400+rand.IntN(100)) * time.Millisecond)
			_, err = kv.Import(ctx, []client.Version{{Key: key(), Value: value, Timestamp: at}, {Key: key(), Timestamp: at - 1, TTL: time.Second}}, client.Backfill())
		default:
			_, err = kv.Import(ctx, []client.Version{{Key: key(), Value: value}, {Key: key(), Value: value}, {Key: key(), Deleted: true}})
		}
		if err != nil && !errors.Is(err, client.ErrConditionFailed) {
			t.Errorf("writing: %v", err)
		}
		<-time.After(5 * time.Millisecond) // a pace at which every mark can be checked
	})
	for round := range 3 {
		must(kv.Split(ctx, key()))
		c.Crash(random, round)
		if round == 2 {
			load(t, kv, "z", 3000, 1000) // it will need snapshots
		}
		must(kv.Split(ctx, key()))
		before := writes.Load()
		nodetest.Eventually(t, "writes go on", func() bool { return writes.Load() > before+200 })
		c.Restart(round)
		c.AwaitFormed()
		caughtUp()
	}
	stop()
	end := must(kv.Now(ctx))
	caughtUp()
	cancel()
	watching.Wait()

	ctx, api := deadline(t), kvpb.NewKVClient(stock(t, c.Addresses()[0]))
	versions := 0
	for v, err := range kv.History(ctx, spans[0]) {
		if check(err); max(v.Timestamp, v.BackfilledAt) > start {
			versions++
		}
	}
	for i := range replays[:2] {
		r := &replays[i]
		if n := len(slices.DeleteFunc(r.events, func(e client.Event) bool {
			return e.Type == client.EventExpire || e.Timestamp <= start || e.Timestamp > end
		})); n != versions {
			t.Errorf("watch %d gave %d events for %d versions", i, n, versions)
		}
		for ts, got := range r.marks {
			want := map[string]string{}
			// A transaction's snapshot, unlike a read of the past, has no later backfills.
			page := must(api.Scan(ctx, &kvpb.ScanRequest{Span: &kvpb.Span{Start: []byte("w/"), End: []byte("w0")}, Transaction: &kvpb.Transaction{Timestamp: uint64(ts)}}))
			for _, v := range page.Versions {
				want[string(v.Key)] = string(v.Value)
			}
			if !maps.Equal(got, want) {
				t.Fatalf("watch %d at %v has %v, want %v", i, ts, got, want)
			}
		}
	}
}

func TestAWatchWaitsForACommitThatIsNotResolved(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c, 0)
	carve(t, kv, "b", "n2")
	next := follow(t, through(t, c, 2), client.Span{})
	result, done, err := commitThrough(ctx, c.Node(0), []string{"a", "b"}, func(cmd *peerpb.Command, send sender) (*peerpb.Result, error) {
		if cmd.Kind == peerpb.Command_RESOLVE && string(cmd.Key) == "b" {
			return nil, errDead
		}
		return send(cmd)
	})
	done()
	check(err)
	later := must(kv.Put(ctx, "c", nil))
	at := hlc.Timestamp(result.Stamp)
	wantEvents(t, next, client.Event{Key: "a", Timestamp: at}, client.Event{Key: "b", Timestamp: at, Last: true}, client.Event{Key: "c", Timestamp: later.Timestamp, Last: true})
}

// Progress marks are so rare that the test would time out if it had to wait for them.
func TestEveryNodesWatchIsToldOfPutsAndExpiries(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 4)
	kv := through(t, c)
	var watches []func() (client.Event, error)
	for i := range 4 {
		watches = append(watches, follow(t, through(t, c, i), client.Key("k")))
	}
	for range 3 {
		must(kv.Put(ctx, "k", []byte("0"), client.TTL(time.Hour)))
		put := must(kv.Put(ctx, "k", []byte("1"), client.TTL(500*time.Millisecond)))
		expires := put.Timestamp.Add(500 * time.Millisecond)
		for _, next := range watches {
			got := []client.Event{must(next()), must(next()), must(next())}
			if got[1].Expires != expires || got[2].Type != client.EventExpire || got[2].Timestamp != expires {
				t.Fatalf("got %+v", got)
			}
		}
		if _, err := kv.Get(ctx, "k", alone()); !errors.Is(err, client.ErrNotFound) {
			t.Fatalf("after its expiry a get gave %v", err)
		}
		wantValue(t, kv, "k", "1", client.At(expires-1))
	}
}

func TestAStalledWatchCostsBoundedMemoryAndLosesNothingSilently(t *testing.T) {
	ctx, c := deadline(t), nodetest.Start(t, 1) // not in parallel, since it weighs the heap
	kv := through(t, c)
	stalled, refused, brisk := follow(t, kv, client.Prefix("k")), follow(t, kv, client.Prefix("k")), follow(t, kv, client.Prefix("k"))
	const rounds, keys = 100, 100
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for range rounds {
		load(t, kv, "k", keys, 10_000)
		for range keys {
			must(brisk())
		}
	}
	gone := must(kv.Delete(ctx, "k000000")).Timestamp
	behind := heap()
	for range rounds * keys {
		must(stalled())
	}
	if e := must(stalled()); e.Type != client.EventDelete {
		t.Fatalf("the last event is %+v", e)
	}
	if held := behind - heap(); held > 30<<20 {
		t.Errorf("100 MB behind, the watch held %d MB", held>>20)
	}

	must(kv.Collect(ctx, "k", gone))
	var err error
	for n := 0; err == nil; n++ {
		var e client.Event
		if e, err = refused(); err == nil && e.Key != fmt.Sprintf("k%06d", n%keys) {
			t.Fatalf("event %d is %+v", n, e)
		}
	}
	wantError(t, err, client.ErrTimestampRefused, "the oldest time that can be read is "+gone.String())
	_, err = follow(t, kv, client.Prefix("k"), client.From(gone-1))()
	wantError(t, err, client.ErrTimestampRefused, "collected")
	put := must(kv.Put(ctx, "k", nil))
	for _, from := range []hlc.Timestamp{gone, gone + 1} {
		if e := must(follow(t, kv, client.Prefix("k"), client.From(from))()); e.Timestamp != put.Timestamp {
			t.Errorf("from %v it got %+v", from, e)
		}
	}
}

func TestAReplicaFromASnapshotKnowsOfExpiriesAndBackfills(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 1)
	kv := through(t, c)
	from := must(kv.Put(ctx, "other", nil)).Timestamp
	must(kv.Put(ctx, "k", nil, client.At(from), client.Backfill()))
	must(kv.Put(ctx, "k", nil, client.TTL(time.Millisecond)))
	c.Add()
	c.AwaitFormed()
	next := follow(t, through(t, c, 1), client.Key("k"), client.From(from))
	must(kv.Put(ctx, "k", nil))
	if e := must(next()); e.BackfilledTo != from {
		t.Fatalf("the first event is %+v", e)
	}
	must(next())
	if e := must(next()); e.Type != client.EventExpire {
		t.Errorf("the third is %+v", e)
	}
}

func TestATimestampWithMoreThanAMessageOfEventsComesWhole(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 1)
	kv := through(t, c)
	at := must(kv.Now(ctx)).Add(3 * time.Second)
	var puts sync.WaitGroup
	for i := range 12 {
		puts.Go(func() { must(kv.Put(ctx, fmt.Sprintf("%02d", i), make([]byte, kvpb.MaxValueBytes), client.At(at))) })
	}
	puts.Wait()
	next := follow(t, kv, client.Span{}, client.From(at-1))
	for i := range 12 {
		if e := must(next()); e.Key != fmt.Sprintf("%02d", i) || e.Timestamp != at || e.Last != (i == 11) {
			t.Fatalf("event %d is of %s at %v, last: %v", i, e.Key, e.Timestamp, e.Last)
		}
	}
}
