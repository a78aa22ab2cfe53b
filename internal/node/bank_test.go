package node_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const accounts, balance = 64, 100

func account(i int) string { return fmt.Sprintf("bank/%02d", i) }

// bank moves money between accounts, and audits the total.
type bank struct {
	t                              *testing.T
	kv                             *client.Client
	transfers, audits, onFollowers atomic.Int64
}

func openBank(t *testing.T, kv *client.Client, ranges int) *bank {
	var opening []client.Version
	for i := range accounts {
		if opening = append(opening, client.Version{Key: account(i), Value: fmt.Append(nil, balance)}); i > 0 && i%(accounts/ranges) == 0 {
			must(kv.Split(deadline(t), account(i)))
		}
	}
	must(kv.Import(deadline(t), opening))
	return &bank{t: t, kv: kv}
}

func (b *bank) run() (stop func()) {
	ctx := deadline(b.t)
	return background(b.t, 8, func(worker int) {
		var err error
		switch worker {
		case 0:
			err = b.audit(b.kv.Scan(ctx, client.Prefix("bank/")))
		case 1:
			err = b.audit(b.kv.Scan(ctx, client.Prefix("bank/"), client.MaxStaleness(time.Minute), client.Reverse()))
		case 2:
			var items []client.Item
			err = b.kv.View(ctx, func(v *client.View) error {
				items = nil
				for _, i := range rand.Perm(accounts) {
					item, err := v.Get(ctx, account(i))
					if err != nil {
						return err
					}
					items = append(items, item)
				}
				return nil
			})
			err = errors.Join(err, b.audit(func(yield func(client.Item, error) bool) {
				_ = slices.IndexFunc(items, func(item client.Item) bool { return !yield(item, nil) })
			}))
		default:
			from, to, amount := account(rand.IntN(accounts)), account(rand.IntN(accounts)), rand.Int64N(10)
			_, err = b.kv.Txn(ctx, func(tx *client.Tx) error {
				_, err := tx.Increment(ctx, from, -amount)
				if err == nil {
					_, err = tx.Increment(ctx, to, amount)
				}
				return err
			})
			b.transfers.Add(1)
		}
		if err != nil {
			b.t.Errorf("worker %d: %v", worker, err)
			<-time.After(time.Second) // so that the failures stay readable
		}
	})
}

func (b *bank) audit(items iter.Seq2[client.Item, error]) error {
	total, n := 0, 0
	for item, err := range items {
		if err != nil {
			return err
		}
		if total, n = total+must(strconv.Atoi(string(item.Value))), n+1; item.Read.Follower {
			b.onFollowers.Add(1)
		}
	}
	if b.audits.Add(1); n != accounts || total != accounts*balance {
		return fmt.Errorf("%d accounts hold %d", n, total)
	}
	return nil
}

func (b *bank) awaitMore() {
	transfers, audits := b.transfers.Load(), b.audits.Load()
	nodetest.Eventually(b.t, "the bank is at work", func() bool { return b.transfers.Load() > transfers+50 && b.audits.Load() > audits+10 })
}

// awaitEven waits until that many nodes hold and lead equal shares of the ranges,
// give or take one.
func awaitEven(t *testing.T, kv *client.Client, nodes, voters int) {
	nodetest.Eventually(t, "the ranges are spread evenly", func() bool {
		replicas, leases := map[string]int{}, map[string]int{}
		for _, r := range must(kv.Ranges(deadline(t))).Ranges {
			if len(r.Replicas) != voters || len(r.Learners) > 0 || r.Leader == "" {
				return false
			}
			leases[r.Leader]++
			for _, name := range r.Replicas {
				replicas[name]++
			}
		}
		even := func(counts map[string]int) bool {
			n := slices.Collect(maps.Values(counts))
			return len(n) == nodes && slices.Max(n)-slices.Min(n) <= 1
		}
		return even(replicas) && even(leases)
	})
}

func TestABankKeepsItsTotalWhileTheClusterGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	kv := through(t, c)
	b := openBank(t, kv, 16)
	stop := b.run()
	awaitEven(t, kv, 3, 3)
	b.awaitMore()
	c.Add()
	c.Add()
	awaitEven(t, kv, 5, 3)
	b.awaitMore()
	for _, i := range []int{0, 4} {
		decommission(t, kv, c.Config(i).Name)
		check(c.Wait(i))
		b.awaitMore()
	}
	awaitEven(t, kv, 3, 3)
	stop()
	if ranges := verify(t, kv); ranges != 16 || b.onFollowers.Load() == 0 {
		t.Errorf("there are %d ranges, and followers served %d balances", ranges, b.onFollowers.Load())
	}
}

func TestARollingRestartGivesAClientNoError(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	kv := through(t, c)
	b := openBank(t, kv, 16)
	var w tally
	stopBank, stopTally := b.run(), w.run(t, kv)
	for i := range 3 {
		c.Stop(i)
		b.awaitMore()
		c.Restart(i)
		c.AwaitFormed()
		w.awaitMore(t)
	}
	stopBank()
	stopTally()
	wantValue(t, kv, "count", fmt.Sprint(len(w.counts)))
	verify(t, kv)
}

func TestFiveReplicasSurviveTwoDeaths(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 5)
	kv := through(t, c)
	b := openBank(t, kv, 8)
	_, err := kv.Configure(ctx, &kvpb.Settings{Replicas: 4})
	wantError(t, err, client.ErrInvalid, "3 or 5")
	must(kv.Configure(ctx, &kvpb.Settings{Replicas: 5}))
	awaitEven(t, kv, 5, 5)
	c.AwaitFormed()
	stop := b.run()
	c.Crash(rand.New(rand.NewPCG(5, 5)), 0, 1)
	b.awaitMore()
	c.Restart(0)
	c.Restart(1)
	must(kv.Configure(ctx, &kvpb.Settings{Replicas: 3}))
	awaitEven(t, kv, 5, 3)
	stop()
	verify(t, kv)
}

func TestAScanOfAHotSpanStillGetsToCommit(t *testing.T) {
	t.Parallel()
	for _, ranges := range []int{1, 4} {
		ctx, kv := deadline(t), through(t, nodetest.Start(t, 3))
		openBank(t, kv, ranges)
		var writes atomic.Int64
		stop := background(t, 64, func(worker int) {
			key := account(rand.IntN(accounts))
			if worker%2 == 0 {
				must(kv.Increment(ctx, key, 1))
			} else {
				must(kv.Txn(ctx, func(tx *client.Tx) error {
					_, err := tx.Increment(ctx, key, 1)
					return errors.Join(err, tx.Put(account(worker), []byte("0")))
				}))
			}
			writes.Add(1)
		})
		for range 3 {
			before := writes.Load()
			nodetest.Eventually(t, "the writers are at work", func() bool { return writes.Load() > before+200 })
			began, runs := time.Now(), 0
			must(kv.Txn(ctx, func(tx *client.Tx) error {
				runs++
				for _, err := range tx.Scan(ctx, client.Prefix("bank/")) {
					if err != nil {
						return err
					}
				}
				return tx.Put("bank/summed", []byte("0"))
			}))
			if t.Logf("%d ranges: %d runs in %v", ranges, runs, time.Since(began)); time.Since(began) > 5*time.Second {
				t.Error("that is over 5 s")
			}
		}
		stop()
	}
}
