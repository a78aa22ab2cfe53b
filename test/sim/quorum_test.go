package sim

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Two of the four replicas are on each side, but only one side has two of the three voters.
func TestALeaderCutOffWithALearnerAcknowledgesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const leader, learner = 0, 3
		ctx, c := t.Context(), NewCluster(t, 1)
		for range 3 {
			c.Add()
		}
		c.AwaitFormed()
		c.Add()
		c.AwaitFormed()
		var through [4]*client.Client
		for i := range through {
			through[i], _ = c.Client(client.Config{Endpoints: c.Addresses()[i : i+1], OnlyEndpoints: true})
		}
		partition := func(cut bool) {
			for _, a := range []int{leader, learner} {
				for _, b := range []int{1, 2} {
					c.Network.Change(c.Machines[a].IP, c.Machines[b].IP, func(l *Link) { l.Cut = cut })
					c.Network.Change(c.Machines[b].IP, c.Machines[a].IP, func(l *Link) { l.Cut = cut })
				}
			}
		}
		ok := func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		ok(through[leader].Transfer(ctx, "k", "n1"))
		first, err := through[leader].Put(ctx, "k", []byte("first"))
		ok(nil, err)
		ok(through[leader].Configure(ctx, &kvpb.Settings{Replicas: 5}))
		nodetest.Eventually(t, "the fourth node is a learner", func() bool {
			list, err := through[leader].Ranges(ctx)
			return err == nil && len(list.Ranges[0].Learners) == 1
		})
		partition(true)
		// So it holds what the leader sends it, and says so.
		nodetest.Eventually(t, "the learner has caught up", func() bool {
			_, err := through[learner].Get(ctx, "k", client.At(first.Timestamp), client.LocalOnly())
			return err == nil
		})

		briefly := func() context.Context {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			t.Cleanup(cancel)
			return ctx
		}
		for _, i := range []int{leader, learner} {
			if _, err := through[i].Put(briefly(), "minority", nil); !errors.Is(err, client.ErrUnknownOutcome) && !errors.Is(err, client.ErrUnavailable) {
				t.Fatalf("a write through node %d of the minority gave %v", i+1, err)
			}
			ok(through[1].Put(ctx, "k", []byte("second")))
			if item, err := through[i].Get(briefly(), "k"); !errors.Is(err, client.ErrUnavailable) {
				t.Fatalf("a read through node %d of the minority gave %q, %v", i+1, item.Value, err)
			}
		}

		partition(false)
		c.AwaitFormed()
		for i, kv := range through {
			if item, err := kv.Get(ctx, "k"); err != nil || string(item.Value) != "second" {
				t.Errorf("after healing, node %d gave %q, %v", i+1, item.Value, err)
			}
		}
	})
}
