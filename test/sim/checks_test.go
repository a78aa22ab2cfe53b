package sim

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidemark-kv/tidemark/test/lists"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// checkDeparture wants a node that was asked to leave to get that done, and stop.
func checkDeparture(w *world) {
	if w.leaver < 0 {
		return
	}
	name := w.Config(w.leaver).Name
	w.must("decommission "+name, func(ctx context.Context) error {
		if w.down[w.leaver] {
			return nil
		}
		answer, err := w.admin.Decommission(ctx, name) // faults may have defeated the first request
		return fmt.Errorf("it still runs; the last answer was {%v}, error %v", answer, err)
	})
}

// checkProgress wants every node back in service, and every kind of call to succeed again.
func checkProgress(w *world, tr *traffic) {
	w.must("get every node serving", func(ctx context.Context) error {
		for i := range w.Machines {
			if i != w.leaver && !w.Node(i).Formed(1) {
				return fmt.Errorf("%s is out of service, or knows no leader for a range", w.Config(i).Name)
			}
		}
		return nil
	})
	const more = 10
	increments, transfers, audits := tr.increments.Load(), tr.transfers.Load(), tr.audits.Load()
	w.must("make progress", func(context.Context) error {
		if i, t, a := tr.increments.Load()-increments, tr.transfers.Load()-transfers, tr.audits.Load()-audits; min(i, t, a) < more {
			return fmt.Errorf("only %d increments, %d transfers and %d audits succeeded", i, t, a)
		}
		return nil
	})
}

// checkFailures wants no call to have been refused for a reason that no fault explains.
func checkFailures(w *world, tr *traffic) {
	for _, err := range tr.surprises {
		w.t.Errorf("a call failed %v", err)
	}
}

// checkCounters wants each acknowledged increment applied once, in the order of real time.
func checkCounters(w *world, tr *traffic) {
	for i, calls := range tr.counted {
		var final int64
		w.must("read "+counter(i), func(ctx context.Context) error {
			result, err := w.admin.Increment(ctx, counter(i), 0)
			final = result.Value
			return err
		})
		known := slices.DeleteFunc(slices.Clone(calls), func(c increment) bool { return c.value == 0 })
		if final < int64(len(known)) || final > int64(len(calls)) {
			w.t.Errorf("%s is %d after %d acknowledged increments and %d unknown", counter(i), final, len(known), len(calls)-len(known))
		}
		for j, a := range known {
			for _, b := range known[:j] { // b ended first
				if a.value == b.value || a.value < b.value && b.ended.Before(a.began) {
					w.t.Fatalf("%s gave %d at %v, and then %d at %v", counter(i), b.value, b.ended, a.value, a.ended)
				}
			}
		}
	}
}

// checkBank wants every audit, and a last one, to have seen all the money.
func checkBank(w *world, tr *traffic) {
	w.must("audit the bank", func(ctx context.Context) error { return tr.audit(ctx, w.admin, nil) })
	for _, items := range tr.statements {
		total := 0
		for _, item := range items {
			amount, err := strconv.Atoi(string(item.Value))
			if err != nil {
				w.t.Fatalf("%s: %v", item.Key, err)
			}
			total += amount
		}
		if len(items) != accounts || total != accounts*balance {
			w.t.Fatalf("an audit saw %d in %d accounts: %+v", total, len(items), items)
		}
	}
}

// checkReplicas wants the replicas of every range to match, the system's included.
func checkReplicas(w *world) {
	verifyRange(w, &kvpb.VerifyRequest{System: true})
	for end := verifyRange(w, &kvpb.VerifyRequest{}); len(end) > 0; {
		end = verifyRange(w, &kvpb.VerifyRequest{Key: end})
	}
}

func verifyRange(w *world, which *kvpb.VerifyRequest) (end []byte) {
	var r *kvpb.VerifyResponse
	// A replica that is moving, or catching up by snapshot, takes no checksum.
	w.must(fmt.Sprintf("verify the range at {%v}", which), func(ctx context.Context) (err error) {
		if r, err = w.admin.Verify(ctx, which); err != nil {
			return err
		}
		for _, c := range r.Replicas {
			if c.Problem != "" {
				return fmt.Errorf("%s: %s", c.Node, c.Problem)
			}
		}
		return nil
	})
	for _, c := range r.Replicas {
		if !bytes.Equal(c.Checksum, r.Replicas[0].Checksum) {
			w.t.Errorf("replicas differ: %v", r)
		}
	}
	return r.Span.GetEnd()
}

func checkLists(w *world, tr *traffic) {
	var history *lists.History
	w.must("read the lists, and have the watches catch up", func(ctx context.Context) (err error) {
		history, err = tr.lists.Finish(ctx, w.admin)
		return err
	})
	if err := history.Verify(true); err != nil || tr.appends.Load() == 0 {
		w.t.Errorf("of %d list transactions: %v", tr.appends.Load(), err)
	}
}
