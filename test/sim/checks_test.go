package sim

import (
	"bytes"
	"context"
	"fmt"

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
func checkProgress(w *world) {
	w.must("get every node serving", func(ctx context.Context) error {
		for i := range w.Machines {
			if i != w.leaver && !w.Node(i).Formed(1) {
				return fmt.Errorf("%s is out of service, or knows no leader for a range", w.Config(i).Name)
			}
		}
		return nil
	})
	const more = 10
	before := w.traffic.successes()
	w.must("make progress", func(context.Context) error {
		now := w.traffic.successes()
		for _, kinds := range w.goals() {
			n := 0
			for _, kind := range kinds {
				n += now[kind] - before[kind]
			}
			if n < more {
				return fmt.Errorf("only %d of %q succeeded", n, kinds)
			}
		}
		return nil
	})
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
