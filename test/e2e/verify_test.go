package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
)

// leastSuccesses is how often each verb must succeed for a run to mean something.
const leastSuccesses = 20

// verify stops the traffic, and puts its record to every checker. The cluster must
// be healthy.
func (c *cluster) verify(tr *traffic, verbs ...check.Verb) []check.Operation {
	c.t.Helper()
	record := tr.finish()
	outcomes, successes := map[check.Outcome]int{}, map[check.Verb]int{}
	for _, op := range record {
		outcomes[op.Outcome]++
		if op.Outcome == check.Done {
			successes[op.Verb]++
		}
	}
	c.t.Logf("%d operations: %v; done: %v", len(record), outcomes, successes)
	for _, v := range verbs {
		if successes[v] < leastSuccesses {
			c.t.Errorf("only %d of %q succeeded, want at least %d", successes[v], v, leastSuccesses)
		}
	}
	if outcomes[check.ConditionFailed] < leastSuccesses {
		c.t.Errorf("only %d conditions failed, want at least %d", outcomes[check.ConditionFailed], leastSuccesses)
	}
	history, err := collect(c.client.History(c.t.Context(), client.Prefix(trafficPrefix), client.PageTimeout(patience)))
	must(c.t, err)
	h := check.History{Operations: record}
	for _, v := range slices.Backward(history) {
		stored := check.Stored{Key: v.Key, Version: check.Version{Timestamp: v.Timestamp}}
		if !v.Deleted {
			stored.Value, err = decode(v.Value)
			must(c.t, err)
		}
		h.Stored = append(h.Stored, stored)
	}
	must(c.t, h.Verify())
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
