package client

import (
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
)

// cluster is what the nodes have told the client about their cluster.
type cluster struct {
	id atomic.Pointer[string] // the first that was seen, for good

	// The cluster's time is kept as its reading at started, and runs on the
	// monotonic clock. The client's own wall clock may be anything.
	started time.Time
	origin  atomic.Uint64
}

// pin adopts id unless the cluster is known already, and returns the one that is.
func (c *cluster) pin(id string) string {
	c.id.CompareAndSwap(nil, &id)
	return *c.id.Load()
}

func (c *cluster) headers() map[string]string {
	if id := c.id.Load(); id != nil {
		return map[string]string{rpc.ClusterHeader: *id}
	}
	return nil
}

func (c *cluster) setTime(now hlc.Timestamp) { c.origin.Store(uint64(now.Add(-time.Since(c.started)))) }

// time returns the cluster's time, if any node has given it.
func (c *cluster) time() (now hlc.Timestamp, known bool) {
	origin := hlc.Timestamp(c.origin.Load())
	return origin.Add(time.Since(c.started)), origin != 0
}
