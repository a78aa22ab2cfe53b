package e2e

import (
	"context"
	"math/rand/v2"

	"github.com/tidemark-kv/tidemark/test/lists"
)

const transaction = "transaction"

// listTraffic is transactions, with watches of their keys.
type listTraffic struct {
	*workers
	*lists.Traffic
}

func (c *cluster) startLists() *listTraffic {
	tr := &listTraffic{c.newWorkers(), lists.NewTraffic()}
	tr.watch(tr.Watch(c.client))
	tr.watch(tr.Watch(c.nodes[1].client))
	for _, n := range c.nodes {
		tr.repeat(func(rng *rand.Rand) error {
			tr.think(rng)
			kv, timeout := c.site().Route(rng, n.client)
			ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
			defer cancel()
			committed, err := tr.Transact(ctx, kv, rng)
			if committed {
				tr.successes.add(transaction)
			}
			return err
		})
	}
	return tr
}

// finish stops the traffic, and returns its record.
func (tr *listTraffic) finish() *lists.History {
	tr.t.Helper()
	tr.stop()
	history, err := tr.Finish(within(tr.t, 2*patience), tr.client)
	must(tr.t, err)
	return history
}
