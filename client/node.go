package client

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// probeInterval is the least time between two probes of a node.
const probeInterval = 250 * time.Millisecond

// node is the connection to one address.
type node struct {
	cluster *cluster
	conn    *rpc.Conn
	channel *rpc.Channel

	suspect atomic.Bool // it has failed or is untried, and no probe has passed since
	probing atomic.Bool
}

func dial(address string, cfg Config, c *cluster) (*node, error) {
	conn, err := rpc.Dial(address, rpc.DialOptions{Credentials: cfg.Credentials, Dial: cfg.Dial, Headers: c.headers})
	if err != nil {
		return nil, err
	}
	n := &node{cluster: c, conn: conn}
	n.channel = rpc.NewChannel(conn, rpc.Stamps{Receive: n.receiveClock}, n.open)
	return n, nil
}

// open starts a stream. The node checks the cluster that we name, but a stream
// may start before we know one, so the node's answer is checked as well.
func (n *node) open(ctx context.Context) (rpc.FrameStream, error) {
	stream, err := kvpb.NewKVClient(n.conn).Batch(ctx)
	if err != nil {
		return nil, err
	}
	header, err := stream.Header()
	if err != nil {
		return nil, err
	}
	// A node with no cluster names none, and ends the stream when it joins one.
	if ids := header.Get(rpc.ClusterHeader); len(ids) > 0 {
		if pinned := n.cluster.pin(ids[0]); pinned != ids[0] {
			return nil, kvpb.Errorf(kvpb.Error_WRONG_CLUSTER, "%s is of cluster %s, not %s", n.conn.Address(), ids[0], pinned)
		}
	}
	return stream, nil
}

func (n *node) receiveClock(now hlc.Timestamp) error {
	if now != 0 {
		n.cluster.setTime(now)
	}
	return nil
}

// now asks the node for the time. If it is out of service, the error says why.
func (n *node) now(ctx context.Context) (hlc.Timestamp, error) {
	var resp kvpb.Response
	if err := n.channel.Call(ctx, &kvpb.Request{Now: &kvpb.NowRequest{}}, &resp); err != nil {
		return 0, err
	}
	return hlc.Timestamp(resp.Now.GetTimestamp()), resp.Error.Err()
}

// working reports whether the node can be expected to answer. If not, it is
// probed in the background, so that no call waits to find out. The probe ends by
// itself, because a channel gives up on a node that is silent or closed.
func (n *node) working() bool {
	if !n.suspect.Load() {
		return true
	}
	if !n.probing.Load() && !n.probing.Swap(true) {
		go func() {
			_, err := n.now(context.Background())
			n.suspect.Store(err != nil)
			time.AfterFunc(probeInterval, func() { n.probing.Store(false) })
		}()
	}
	return false
}

// clusterTime returns the cluster's time, for a write that is about to go to n.
// Its failures are never OUTCOME_UNKNOWN, since the write has not left.
func (n *node) clusterTime(ctx context.Context) (hlc.Timestamp, error) {
	if err := n.channel.Connect(ctx); err != nil {
		return 0, err
	}
	if now, known := n.cluster.time(); known {
		return now, nil
	}
	now, err := n.now(ctx)
	if failure := kvpb.AsError(err); failure != nil && failure.Retryable() {
		return 0, kvpb.Unavailable("%s", failure.Message)
	}
	return now, err
}
