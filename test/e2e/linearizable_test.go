package e2e

import "testing"

func TestOperationsAreLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	c := startSkewedCluster(t)
	tr := c.startTraffic(everyVerb)
	c.runFaults(nil, killFault, pauseFault, isolateFault, transferFault)
	c.verify(tr, get, put, putIfAbsent, putIfVersion, del, incr)
}
