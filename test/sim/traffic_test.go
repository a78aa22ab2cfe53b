package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/test/lists"
)

const (
	accounts, balance = 12, 100
	counters          = 3
	callTimeout       = 3 * time.Second
	// thinkTime is the longest pause between a worker's calls. It sets a seed's cost.
	thinkTime = 150 * time.Millisecond
)

func account(i int) string { return fmt.Sprintf("bank/%02d", i) }

func counter(i int) string { return fmt.Sprintf("count/%d", i) }

func anyKey(random *rand.Rand) string {
	return pick(random, account(random.IntN(accounts)), counter(random.IntN(counters)), lists.Key(random.IntN(lists.Lanes)))
}

// traffic calls the cluster, and notes what it is told. It judges nothing.
type traffic struct {
	stop                                   func()
	increments, transfers, audits, appends atomic.Int64 // the successes
	lists                                  *lists.Traffic

	mu         sync.Mutex // guards the rest until stop
	counted    [counters][]increment
	statements [][]client.Item // what each audit saw
	surprises  []error         // failures that no fault explains
}

// increment is a call that added 1, or may have.
type increment struct {
	began, ended time.Time
	value        int64 // 0 if the outcome is unknown
}

func startTraffic(w *world) *traffic {
	var opening []client.Version
	for i := range accounts {
		opening = append(opening, client.Version{Key: account(i), Value: fmt.Append(nil, balance)})
	}
	w.must("open the bank", func(ctx context.Context) error {
		// So that transfers cross ranges from the start.
		_, splitErr := w.admin.Split(ctx, account(accounts/2))
		_, listErr := w.admin.Split(ctx, lists.Key(lists.Lanes/2))
		_, err := w.admin.Import(ctx, opening)
		return errors.Join(splitErr, listErr, err)
	})

	// Stopping lets the calls under way finish, so that few outcomes are unknown.
	running, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	tr := &traffic{stop: func() { cancel(); workers.Wait() }, lists: lists.NewTraffic()}
	var watches sync.WaitGroup // they go on until the checks are over
	w.t.Cleanup(watches.Wait)
	for _, kv := range w.clients {
		watch := tr.lists.Watch(kv)
		watches.Go(func() { tr.noteFailure(watch(w.t.Context())) })
		for _, call := range []func(context.Context, *client.Client, *rand.Rand) error{tr.increment, tr.transfer, tr.audit, tr.append} {
			random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
			workers.Go(func() {
				for rpc.Sleep(running, between(random, time.Millisecond, thinkTime)) == nil {
					ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
					tr.noteFailure(call(ctx, kv, random))
					cancel()
				}
			})
		}
	}
	return tr
}

func (tr *traffic) noteFailure(err error) {
	for _, expected := range []error{nil, client.ErrUnavailable, client.ErrUnknownOutcome, client.ErrConflict, context.DeadlineExceeded} {
		if errors.Is(err, expected) {
			return
		}
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.surprises = append(tr.surprises, fmt.Errorf("at %s: %w", time.Now().UTC().Format("15:04:05.000"), err))
}

func (tr *traffic) increment(ctx context.Context, kv *client.Client, random *rand.Rand) error {
	i, began := random.IntN(counters), time.Now()
	result, err := kv.Increment(ctx, counter(i), 1)
	if err == nil {
		tr.increments.Add(1)
	} else if !errors.Is(err, client.ErrUnknownOutcome) {
		return err
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.counted[i] = append(tr.counted[i], increment{began, time.Now(), result.Value})
	return err
}

func (tr *traffic) transfer(ctx context.Context, kv *client.Client, random *rand.Rand) error {
	from, to, amount := account(random.IntN(accounts)), account(random.IntN(accounts)), 1+random.Int64N(9)
	_, err := kv.Txn(ctx, func(tx *client.Tx) error {
		_, err := tx.Increment(ctx, from, -amount)
		if err == nil {
			_, err = tx.Increment(ctx, to, amount)
		}
		return err
	})
	if err == nil {
		tr.transfers.Add(1)
	}
	return err
}

func (tr *traffic) audit(ctx context.Context, kv *client.Client, _ *rand.Rand) error {
	var items []client.Item
	for item, err := range kv.Scan(ctx, client.Prefix("bank/")) {
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	tr.audits.Add(1)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.statements = append(tr.statements, items)
	return nil
}

func (tr *traffic) append(ctx context.Context, kv *client.Client, random *rand.Rand) error {
	committed, err := tr.lists.Transact(ctx, kv, random)
	if committed {
		tr.appends.Add(1)
	}
	return err
}
