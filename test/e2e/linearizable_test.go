package e2e

import (
	"testing"

	"github.com/tidemark-kv/tidemark/test/check"
)

func TestOperationsAreLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	c := startSkewedCluster(t)
	tr := c.startTraffic(everyVerb)
	c.runFaults(nil, killFault, pauseFault, isolateFault, transferFault)
	c.verify(tr, check.Get, check.Put, check.PutIfAbsent, check.PutIfVersion, check.Delete, check.Increment)
}
