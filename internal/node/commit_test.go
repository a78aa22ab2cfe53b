package node_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

type sender func(*peerpb.Command) (*peerpb.Result, error)

// tapped stands between a coordinator and the ranges.
type tapped struct {
	txn.Ranges
	tap   func(cmd *peerpb.Command, send sender) (*peerpb.Result, error)
	later func(func(context.Context))
}

func (r tapped) Post(cmd *peerpb.Command) {
	r.later(func(ctx context.Context) { _ = txn.Deliver(ctx, r, cmd) }) // the tap may drop it
}

func (r tapped) Write(ctx context.Context, cmd *peerpb.Command) (*peerpb.Result, error) {
	return r.tap(cmd, func(cmd *peerpb.Command) (*peerpb.Result, error) { return r.Ranges.Write(ctx, proto.CloneOf(cmd)) })
}

// commitThrough has a node's coordinator put "new" in some keys. done waits for its background work.
func commitThrough(ctx context.Context, n *node.Node, keys []string, tap func(*peerpb.Command, sender) (*peerpb.Result, error)) (_ *peerpb.Result, done func(), _ error) {
	var later sync.WaitGroup
	c := n.Gateway().Coordinator()
	c.Ranges = tapped{c.Ranges, tap, func(work func(context.Context)) { later.Go(func() { work(ctx) }) }}
	ticket := new(rpc.Tickets).Take(n.Clock().Physical().Add(time.Minute))
	cmd := &peerpb.Command{Kind: peerpb.Command_COMMIT, Key: []byte(keys[0]), Record: ticket.Client, Sequence: 1, Deadline: ticket.Deadline}
	for _, key := range keys {
		cmd.Versions = append(cmd.Versions, &kvpb.Version{Key: []byte(key), Value: []byte("new")})
	}
	result, err := c.Commit(ctx, cmd)
	return result, later.Wait, err
}

var errDead = kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "the coordinator is dead")

// Each case lets some of the three prepares or resolves through, splits two of the
// ranges, and has two readers meet what is left.
func TestACommitIsAllOrNothingWhereverItsCoordinatorFails(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	var cases errgroup.Group
	cases.SetLimit(8)
	for _, fault := range []string{"killed", "paused", "duplicated"} {
		for _, step := range []peerpb.Command_Kind{peerpb.Command_COMMIT, peerpb.Command_RESOLVE} {
			for passed := range 8 {
				cases.Go(func() error {
					t.Run(fmt.Sprintf("%s,%v,%03b", fault, step, passed), func(t *testing.T) { failCoordinator(t, c, fault, step, passed) })
					return nil
				})
			}
		}
	}
	check(cases.Wait())
	verify(t, through(t, c))
}

func failCoordinator(t *testing.T, c *nodetest.Cluster, fault string, step peerpb.Command_Kind, passed int) {
	ctx, kv, prefix := deadline(t), through(t, c), t.Name()+"/"
	var keys []string
	for _, share := range "012" {
		must(kv.Split(ctx, prefix+string(share)))
		keys = append(keys, prefix+string(share)+"a", prefix+string(share)+"b")
	}
	var (
		mu      sync.Mutex
		copies  []func() // each sends a message again
		reached = map[int]bool{}
		resume  = make(chan struct{})
	)
	tap := func(cmd *peerpb.Command, send sender) (result *peerpb.Result, err error) {
		share := int(cmd.Key[len(prefix)] - '0')
		held := cmd.Kind == step && passed&(1<<share) == 0 || cmd.Kind == peerpb.Command_RESOLVE && step == peerpb.Command_COMMIT
		if !held {
			result, err = send(cmd)
		}
		mu.Lock()
		if !held {
			copies = append(copies, func() { must(send(cmd)) })
		}
		// An attempt can also be refused because a range has only just split.
		if cmd.Kind == step {
			reached[share] = true
		}
		mu.Unlock()
		if !held && (fault != "killed" || cmd.Kind != step) {
			return result, err
		}
		if <-resume; fault == "killed" {
			return nil, errDead
		}
		return send(cmd)
	}
	duplicate := func() {
		mu.Lock()
		again := slices.Clone(copies)
		mu.Unlock()
		for _, send := range again {
			if fault == "duplicated" {
				send()
			}
		}
	}
	for _, key := range keys { // the coordinator's node has applied the splits
		nodetest.Eventually(t, "the ranges are known", func() bool {
			return string(must(c.Node(0).Gateway().Coordinator().Ranges.Bounds(ctx, []byte(key))).Start) == key[:len(key)-1]
		})
	}
	var answer *peerpb.Result
	var coordinator sync.WaitGroup
	coordinator.Go(func() {
		result, done, err := commitThrough(ctx, c.Node(0), keys, tap)
		if done(); err != nil && fault != "killed" {
			t.Errorf("the commit got %v", err)
		}
		answer = result
	})
	nodetest.Eventually(t, "the coordinator is at the step", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(reached) == 3
	})
	must(kv.Split(ctx, keys[1]))
	duplicate()
	must(kv.Split(ctx, keys[3]))

	read := func(kv *client.Client) (count int) {
		return len(must(kv.GetMany(ctx, keys, alone())))
	}
	var seen [2]int
	var readers sync.WaitGroup
	began := time.Now()
	for i := range seen {
		reader := through(t, c, i+1)
		readers.Go(func() { seen[i] = read(reader) })
	}
	if readers.Wait(); time.Since(began) > 3*time.Second {
		t.Errorf("readers waited for %v", time.Since(began))
	}
	want := 0
	if step == peerpb.Command_RESOLVE || passed == 0b111 {
		want = len(keys)
	}
	if seen != [2]int{want, want} {
		t.Errorf("readers saw %v keys, want %d", seen, want)
	}

	duplicate()
	close(resume)
	coordinator.Wait()
	duplicate()
	if answer != nil { // its first attempt may have been aborted, and its second not
		want = len(keys)
	}
	versions := 0
	for v, err := range kv.History(ctx, client.Prefix(prefix)) {
		if check(err); answer != nil && v.Timestamp != hlc.Timestamp(answer.Stamp) {
			t.Errorf("%s is at %v, and the commit at %v", v.Key, v.Timestamp, hlc.Timestamp(answer.Stamp))
		}
		versions++
	}
	if versions != want {
		t.Errorf("there are %d versions, want %d; the answer was %v", versions, want, answer)
	}
}

func TestLocksSurviveTheCrashOfEveryNodeAndAreRecovered(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	keys := []string{"a", "b", "c"}
	for i, key := range keys {
		carve(t, kv, key, c.Config(i).Name)
	}
	result, done, err := commitThrough(ctx, c.Node(0), keys, func(cmd *peerpb.Command, send sender) (*peerpb.Result, error) {
		if cmd.Kind == peerpb.Command_RESOLVE {
			return nil, errDead
		}
		return send(cmd)
	})
	done()
	check(err)
	c.Crash(rand.New(rand.NewPCG(1, 1)), 0, 1, 2)
	for i := range 3 {
		c.Restart(i)
	}
	for _, key := range keys {
		if item := wantValue(t, kv, key, "new"); item.Timestamp != hlc.Timestamp(result.Stamp) {
			t.Errorf("%s is at %v, and the commit at %v", key, item.Timestamp, hlc.Timestamp(result.Stamp))
		}
	}
}

// skewed returns a cluster whose third node's clock is far behind, and clients of the first and third.
func skewed(t *testing.T) (c *nodetest.Cluster, fast, slow *client.Client) {
	c = nodetest.Start(t, 3, func(i int, cfg *node.Config) {
		if cfg.MaxOffset = 30 * time.Second; i == 2 {
			cfg.ClockSkew = -20 * time.Second
		}
	})
	fast, slow = through(t, c, 0), through(t, c, 2)
	carve(t, fast, "fast", "n1")
	carve(t, fast, "slow", "n3")
	return c, fast, slow
}

// lagging runs try while the slow node hears the others late, until it reports that
// the slow clock stayed behind for long enough.
func lagging(t *testing.T, slow *client.Client, try func(value string) bool) {
	check(slow.SetNetwork(deadline(t), false, 300*time.Millisecond))
	defer func() { check(slow.SetNetwork(deadline(t), false, 0)) }()
	run := 0
	nodetest.Eventually(t, "the slow clock was behind", func() bool {
		run++
		return try(fmt.Sprint(run))
	})
}

func TestATransactionOnASlowNodeRetriesToSeeALaterPut(t *testing.T) {
	t.Parallel()
	c, fast, slow := skewed(t)
	ctx, tx := deadline(t), slow.Begin()
	began := must(tx.Timestamp(ctx))
	nodetest.Eventually(t, "the fast clock has passed that", func() bool { return c.Node(0).Clock().Physical() > began })
	write := must(fast.Put(ctx, "fast", []byte("new")))
	if item := must(tx.Get(ctx, "fast")); string(item.Value) != "new" || len(item.Read.Retries) == 0 {
		t.Fatalf("began at %v, put at %v, and got %+v", began, write.Timestamp, item)
	}
}

func TestACommitAboveItsLeadersClockIsNotTakenForALaterWrite(t *testing.T) {
	t.Parallel()
	c, _, slow := skewed(t)
	ctx := deadline(t)
	for name, read := range map[string]func(key string) client.ReadInfo{
		"get": func(key string) client.ReadInfo { return wantValue(t, slow, key, "new", alone()).Read },
		"count": func(key string) client.ReadInfo {
			n, info, err := slow.Count(ctx, client.Key(key), alone())
			if n != 1 || err != nil {
				t.Fatalf("counted %d, %v", n, err)
			}
			return info
		},
	} {
		lagging(t, slow, func(run string) bool {
			key, prepared := "slow/"+name+run, make(chan struct{})
			once := sync.OnceFunc(func() { close(prepared) })
			result, done, err := commitThrough(ctx, c.Node(0), []string{key, "fast"}, func(cmd *peerpb.Command, send sender) (*peerpb.Result, error) {
				if strings.HasPrefix(string(cmd.Key), "slow") {
					defer once()
				} else {
					<-prepared // so the fast leader's stamp is the higher
				}
				return send(cmd)
			})
			defer done()
			check(err)
			return read(key).Began < hlc.Timestamp(result.Stamp)
		})
	}
}

func TestAnObservationFromBeforeALeaseRulesNothingOut(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"transfer", "crash"} {
		c, fast, slow := skewed(t)
		ctx := deadline(t)
		var tx *client.Tx
		var want string
		lagging(t, slow, func(value string) bool {
			write := must(fast.Put(ctx, "fast", []byte(value)))
			tx, want = slow.Begin(alone()), value
			_, err := tx.Get(ctx, "slow")
			return errors.Is(err, client.ErrNotFound) && c.Node(2).Clock().Last() < write.Timestamp
		})
		if how == "crash" {
			c.Crash(rand.New(rand.NewPCG(2, 2)), 0)
		}
		must(slow.Transfer(ctx, "fast", "n3"))
		if item, err := tx.Get(ctx, "fast"); err != nil || string(item.Value) != want {
			t.Errorf("after a %s: got %q, %v; want %q", how, item.Value, err, want)
		}
	}
}

func TestTwoTransactionsWithOneTimestampStillConflict(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv, api := through(t, c), kvpb.NewKVClient(stock(t, c.Addresses()[0]))
	carve(t, kv, "split/b", "n2")
	for _, prefix := range []string{"plain/", "moved/", "split/"} {
		span := client.Prefix(prefix)
		count := must(api.Scan(ctx, &kvpb.ScanRequest{Span: &kvpb.Span{Start: []byte(span.Start), End: []byte(span.End)}, CountOnly: true, Transaction: new(kvpb.Transaction)}))
		if prefix == "moved/" {
			must(kv.Transfer(ctx, prefix, "n3"))
		}
		var failures [2]error
		var both sync.WaitGroup
		for i, key := range []string{"a", "b"} {
			both.Go(func() {
				_, failures[i] = api.Commit(ctx, &kvpb.CommitRequest{Transaction: count.Transaction, Writes: []*kvpb.Version{{Key: []byte(prefix + key)}}})
			})
		}
		both.Wait()
		wantCode(t, errors.Join(failures[:]...), kvpb.Error_CONFLICT, "has changed since")
		if n, _, err := kv.Count(ctx, span); n != 1 || err != nil {
			t.Errorf("%s has %d keys, %v", prefix, n, err)
		}
	}
}

// Whatever happens between a lost reply and the resend, that gets the first result.
func TestAResentWriteGetsItsFirstResult(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3, func(_ int, cfg *node.Config) { cfg.LogBytes = 256 << 10 })
	kv, random := through(t, c), rand.New(rand.NewPCG(3, 3))
	api := func(i int) kvpb.KVClient { return kvpb.NewKVClient(stock(t, c.Addresses()[i])) }
	options := func(life time.Duration) *kvpb.WriteOptions {
		return &kvpb.WriteOptions{Ticket: new(rpc.Tickets).Take(must(kv.Now(ctx)).Add(life))}
	}
	commit := func(keys ...string) func(kvpb.KVClient) (*kvpb.WriteResponse, error) {
		req := &kvpb.CommitRequest{Options: options(5 * time.Minute)}
		read := &kvpb.GetManyRequest{}
		for _, key := range keys {
			read.Keys, req.Writes = append(read.Keys, []byte(key)), append(req.Writes, &kvpb.Version{Key: []byte(key)})
		}
		req.Transaction = must(api(0).GetMany(ctx, read)).Transaction
		return func(api kvpb.KVClient) (*kvpb.WriteResponse, error) { return api.Commit(ctx, req) }
	}
	must(kv.Split(ctx, "m"))
	incr, short := &kvpb.IncrementRequest{Key: []byte("k"), Delta: 1, Options: options(5 * time.Minute)}, &kvpb.IncrementRequest{Key: []byte("short"), Delta: 1, Options: options(2 * time.Second)}
	swap := &kvpb.CommitRequest{Conditions: []*kvpb.Condition{{Key: []byte("s"), Absent: true}}, Writes: []*kvpb.Version{{Key: []byte("s")}}, Options: options(5 * time.Minute)}
	clear := &kvpb.DeleteRequest{Span: &kvpb.Span{Start: []byte("l"), End: []byte("n")}, Options: options(5 * time.Minute)}
	must(kv.Import(ctx, []client.Version{{Key: "l"}, {Key: "m"}}))
	requests := []func(kvpb.KVClient) (*kvpb.WriteResponse, error){
		commit("b", "x"), commit("c", "h"), // the second lies in two ranges only later
		func(api kvpb.KVClient) (*kvpb.WriteResponse, error) { return api.Increment(ctx, incr) },
		func(api kvpb.KVClient) (*kvpb.WriteResponse, error) { return api.Commit(ctx, swap) },
		func(api kvpb.KVClient) (*kvpb.WriteResponse, error) { return api.Delete(ctx, clear) },
	}
	must(api(0).Increment(ctx, short))
	var first []*kvpb.WriteResponse
	for _, send := range requests {
		first = append(first, must(send(api(0))))
	}
	for _, key := range []string{"b", "h", "s", "m"} {
		must(kv.Put(ctx, key, []byte("later")))
	}
	for i, upset := range []func(){
		func() { must(kv.Split(ctx, "b")) },
		func() { must(kv.Transfer(ctx, "b", "n2")) },
		func() { // the third node gets the next split by snapshot
			c.Stop(2)
			must(kv.Split(ctx, "g"))
			load(t, kv, "a", 3000, 1000)
			load(t, kv, "i", 3000, 1000)
			c.Restart(2)
			for _, key := range []string{"b", "k"} {
				must(kv.Transfer(ctx, key, "n3"))
			}
		},
		func() {
			must(kv.Split(ctx, "j"))
			c.Crash(random, 0, 1, 2)
			for i := range 3 {
				c.Restart(i)
			}
			c.AwaitFormed()
		},
	} {
		upset()
		for j, send := range requests {
			if again, err := send(api(i % 3)); err != nil || again.Timestamp != first[j].Timestamp || again.Deleted != first[j].Deleted {
				t.Fatalf("after upset %d, request %d got %v, %v; the first result was %v", i, j, again, err, first[j])
			}
		}
	}
	wantValue(t, kv, "k", "1")
	wantValue(t, kv, "m", "later")
	nodetest.Eventually(t, "a resend is too old to check", func() bool {
		_, err := api(0).Increment(ctx, short)
		return kvpb.AsError(err).GetCode() == kvpb.Error_OUTCOME_UNKNOWN
	})
	wantValue(t, kv, "short", "1")
	verify(t, kv)
}

func TestCopiesOfACommitThatRaceThroughEveryNodeLandOnce(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3)
	kv := through(t, c)
	carve(t, kv, "b", "n2")
	var apis []kvpb.KVClient
	for _, address := range c.Addresses() {
		apis = append(apis, kvpb.NewKVClient(stock(t, address)))
	}
	var tickets rpc.Tickets
	for round := range 100 {
		a, b := fmt.Append(nil, "a", round), fmt.Append(nil, "b", round)
		req := &kvpb.CommitRequest{
			Conditions: []*kvpb.Condition{{Key: b, Absent: true}}, Writes: []*kvpb.Version{{Key: a}, {Key: b}},
			Options: &kvpb.WriteOptions{Ticket: tickets.Take(c.Node(0).Clock().Physical().Add(time.Minute))},
		}
		var stamps [3]uint64
		var copies errgroup.Group
		for i, api := range apis {
			copies.Go(func() error {
				resp, err := api.Commit(ctx, req)
				stamps[i] = resp.GetTimestamp()
				return err
			})
		}
		if err := copies.Wait(); err != nil || stamps[0] != stamps[1] || stamps[1] != stamps[2] {
			t.Fatalf("round %d: %v, %v", round, stamps, err)
		}
		tickets.Return(req.Options.Ticket)
	}
}

func TestATransactionPastItsDeadlineWritesNothing(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 1)
	api := kvpb.NewKVClient(stock(t, c.Addresses()[0]))
	begun := must(api.GetMany(ctx, &kvpb.GetManyRequest{Transaction: &kvpb.Transaction{Deadline: 1}})).Transaction
	_, err := api.Commit(ctx, &kvpb.CommitRequest{Transaction: begun, Writes: []*kvpb.Version{{Key: []byte("k")}}})
	if wantCode(t, err, kvpb.Error_TIMESTAMP_REFUSED, "deadline"); must(api.Get(ctx, &kvpb.GetRequest{Key: []byte("k")})).Found {
		t.Error("it wrote")
	}
}

func TestAScanSeesAWriteInALaterRangeWhoseLeaderIsFaster(t *testing.T) {
	t.Parallel()
	c, fast, slow := skewed(t)
	ctx := deadline(t)
	lagging(t, slow, func(run string) bool {
		write := must(fast.Put(ctx, "fast", []byte(run)))
		behind := write.Timestamp.Sub(c.Node(2).Clock().Last()) > 0 // by more than its counter
		for item, err := range slow.Scan(ctx, client.Span{Start: "fast"}, client.Reverse(), alone()) {
			if check(err); string(item.Value) == run {
				return behind
			}
		}
		t.Fatal("it missed the write")
		return true
	})
}
