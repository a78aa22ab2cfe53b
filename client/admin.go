package client

import (
	"context"
	"math"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"

	"google.golang.org/grpc"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Status lists the members as one endpoint sees them, whatever state it is in.
func (c *Client) Status(ctx context.Context) (*kvpb.StatusResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Status, &kvpb.StatusRequest{})
}

// Clocks lists one endpoint's measurements of the members' clocks.
func (c *Client) Clocks(ctx context.Context) (*kvpb.ClocksResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Clocks, &kvpb.ClocksRequest{})
}

// Ranges lists the ranges of users' keys, in order.
func (c *Client) Ranges(ctx context.Context) (*kvpb.RangesResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Ranges, &kvpb.RangesRequest{})
}

// Init founds a cluster from the nodes on an endpoint's join list. It is safe to repeat.
func (c *Client) Init(ctx context.Context) (*kvpb.InitResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Init, &kvpb.InitRequest{})
}

// Transfer moves the leadership of key's range to node, a name or a decimal ID.
func (c *Client) Transfer(ctx context.Context, key, node string) (*kvpb.TransferResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Transfer, &kvpb.TransferRequest{Key: []byte(key), Node: node})
}

// Split makes key the first of a range. It is safe to repeat.
func (c *Client) Split(ctx context.Context, key string) (*kvpb.SplitResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Split, &kvpb.SplitRequest{Key: []byte(key)})
}

// Verify returns the checksums of one range's replicas, taken at the same log index.
func (c *Client) Verify(ctx context.Context, which *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Verify, which)
}

// Collect destroys the history of key's range before a timestamp, whoever is reading it.
func (c *Client) Collect(ctx context.Context, key string, before hlc.Timestamp) (*kvpb.CollectResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Collect, &kvpb.CollectRequest{Key: []byte(key), Before: uint64(before)})
}

// Configure changes the cluster's settings that are given, and returns them all.
func (c *Client) Configure(ctx context.Context, given *kvpb.Settings) (*kvpb.Settings, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Configure, given)
}

// Decommission starts emptying node, a name or a decimal ID, which then leaves the
// cluster. It does not wait: repeat it with the ID that it returns, until done. It
// fails with [ErrConditionFailed] if the other members would have no majority.
func (c *Client) Decommission(ctx context.Context, node string) (*kvpb.DecommissionResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.Decommission, &kvpb.DecommissionRequest{Node: node})
}

// RotateTokenKey has session tokens signed with a new key from now on.
func (c *Client) RotateTokenKey(ctx context.Context) (*kvpb.RotateTokenKeyResponse, error) {
	return c.unary(ctx, kvpb.NewClusterClient, kvpb.ClusterClient.RotateTokenKey, &kvpb.RotateTokenKeyRequest{})
}

// SetClockSkew sets, as a step, the shift of a node's wall clock. The node must
// be the client's only endpoint, and allow faults.
func (c *Client) SetClockSkew(ctx context.Context, skew time.Duration) error {
	return c.fault(ctx, kvpb.DebugClient.SetClockSkew, &kvpb.SetClockSkewRequest{SkewMs: skew.Milliseconds()})
}

// SetNetwork cuts a node off from the others, or delays what they send it. With
// neither it heals the node, which is chosen as for [Client.SetClockSkew].
func (c *Client) SetNetwork(ctx context.Context, isolate bool, delay time.Duration) error {
	if delay < 0 || delay.Milliseconds() > math.MaxUint32 {
		return invalid("a delay of %v is out of range", delay)
	}
	return c.fault(ctx, kvpb.DebugClient.SetNetwork, &kvpb.SetNetworkRequest{Isolate: isolate, DelayMs: uint32(delay.Milliseconds())})
}

// method is a unary method of a generated client.
type method[Service, Req, Resp any] func(Service, context.Context, Req, ...grpc.CallOption) (Resp, error)

func (c *Client) fault[Req any](ctx context.Context, m method[kvpb.DebugClient, Req, *kvpb.DebugResponse], req Req) error {
	// Failing over would break a node that the caller did not mean.
	if n := len(c.router.endpoints); n != 1 {
		return invalid("a fault is set on one node, but %d endpoints were given", n)
	}
	_, err := c.unary(ctx, kvpb.NewDebugClient, m, req)
	return err
}

// unary makes a call that is safe to repeat.
func (c *Client) unary[Service, Req, Resp any](
	ctx context.Context, service func(grpc.ClientConnInterface) Service, m method[Service, Req, Resp], req Req,
) (resp Resp, err error) {
	way := call{router: c.router}
	err = way.run(ctx, func(n *node) (_ *kvpb.Error, err error) {
		// The stream checks the node's cluster, and notices if the node freezes.
		if err = n.channel.Connect(ctx); err == nil {
			resp, err = m(service(n.conn), ctx, req)
		}
		return nil, err
	})
	return resp, err
}
