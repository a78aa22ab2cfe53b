package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tidemark-kv/tidemark/test/check"
)

// unrepeatable has only writes that show if they are skipped or applied again:
// increments, unique inserts, and inserts of which all but the first must fail.
func unrepeatable(rng *rand.Rand, id int64) (check.Verb, string) {
	switch rng.IntN(3) {
	case 0:
		return check.Increment, liveKey(rng, id, "counter")
	case 1:
		return check.PutIfAbsent, fmt.Sprint(trafficPrefix, "unique/", id)
	}
	return check.PutIfAbsent, liveKey(rng, id, "register")
}

func TestCrashesLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		size   int
		faults []fault
	}{
		{"one node", 1, []fault{killAllFault, killAllFault, killAllFault}},
		{"three nodes", 3, []fault{killFault, killFault, killAllFault}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, tc.size)
			tr := c.startTraffic(unrepeatable)
			c.runFaults(nil, tc.faults...)
			c.verify(tr, check.Increment, check.PutIfAbsent)
		})
	}
}
