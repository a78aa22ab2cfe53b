package e2e

import (
	"context"
	"errors"
	"strings"

	"github.com/tidemark-kv/tidemark/client"
)

// leastSuccesses is how often each verb must succeed for a run to mean something.
const leastSuccesses = 20

// verify stops the traffic, and puts its record to every checker. The cluster must
// be healthy.
func (c *cluster) verify(tr *traffic, verbs ...verb) []operation {
	c.t.Helper()
	record := tr.finish()
	outcomes, successes := map[outcome]int{}, map[verb]int{}
	for _, op := range record {
		outcomes[op.outcome]++
		if op.outcome == done {
			successes[op.verb]++
		}
	}
	c.t.Logf("%d operations: %v; done: %v", len(record), outcomes, successes)
	for _, v := range verbs {
		if successes[v] < leastSuccesses {
			c.t.Errorf("only %d of %q succeeded, want at least %d", successes[v], v, leastSuccesses)
		}
	}
	if outcomes[conditionFailed] < leastSuccesses {
		c.t.Errorf("only %d conditions failed, want at least %d", outcomes[conditionFailed], leastSuccesses)
	}
	must(c.t, checkLinearizable(record, patience+*duration+*chaosDuration))

	history, err := collect(c.client.History(c.t.Context(), client.Prefix(trafficPrefix), client.PageTimeout(patience)))
	must(c.t, err)
	must(c.t, checkLedger(record, history))
	// A replica that is moving takes no checksum.
	eventually(c.t, "every replica's checksum", func(context.Context) error {
		code, output := runToEnd(c.t, c.nodes[0].kvctlCommand("verify"))
		if strings.Contains(output, "differ") {
			c.t.Fatal(output)
		}
		if code != 0 {
			return errors.New(output)
		}
		return nil
	})
	return record
}
