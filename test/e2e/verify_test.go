package e2e

import (
	"reflect"

	"github.com/tidemark-kv/tidemark/client"
)

// leastSuccesses is how often each verb must succeed for a run to mean something.
const leastSuccesses = 20

// verify stops the traffic, and puts its record to every checker. The cluster must
// be healthy, with a replica on each node.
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
	must(c.t, checkLinearizable(record, patience+*duration))

	first, span := c.nodes[0], client.Prefix(trafficPrefix)
	end := first.awaitWrite().Timestamp
	history := first.history(span, end)
	must(c.t, checkLedger(record, history))
	for _, n := range c.others(first) {
		if other := n.history(span, end); !reflect.DeepEqual(other, history) {
			c.t.Fatalf("at %v, the %d versions on %s differ from the %d on %s; its ledger's fault: %v",
				end, len(other), n.name, len(history), first.name, checkLedger(record, other))
		}
	}
	return record
}
