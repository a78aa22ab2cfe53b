package rpc

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/tidemark-kv/tidemark/network"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Metadata keys. A node refuses a call that names another cluster or node.
const (
	ClusterHeader = "tidemark-cluster"
	FromHeader    = "tidemark-from"
	ToHeader      = "tidemark-to"
)

const (
	// maxMessageBytes fits the largest request, its framing and a full batch beside it.
	maxMessageBytes = 2 * kvpb.MaxRequestBytes
	// windowBytes is fixed, which spares the pings that gRPC sizes windows with.
	windowBytes = 4 << 20
	bufferBytes = 128 << 10
	// maxStreams bounds one connection's watches and unary calls.
	maxStreams = 32 << 10
	// handshakeTimeout is also how long a silent connection keeps a server from stopping.
	handshakeTimeout = 5 * time.Second
)

// DialOptions say how to reach a node. The zero value is plain TCP.
type DialOptions struct {
	Credentials credentials.TransportCredentials
	// Headers returns the metadata for each call.
	Headers func() map[string]string
	// Dial opens each socket. Nil is the machine's TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Wrap may stand between gRPC and each socket.
	Wrap func(net.Conn) net.Conn
}

// Conn is a gRPC connection that can tell a silent node from a slow one.
type Conn struct {
	*grpc.ClientConn
	address string
	reads   atomic.Uint64
	socket  atomic.Pointer[countedConn]
}

// Dial returns a connection to HOST:PORT. It connects on first use, and again
// after each loss.
func Dial(address string, o DialOptions) (*Conn, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, kvpb.Invalid("address %q is not HOST:PORT", address)
	}
	c := &Conn{address: address}
	if o.Credentials == nil {
		o.Credentials = insecure.NewCredentials()
	}
	if o.Dial == nil {
		o.Dial = network.System().Dial
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(o.Credentials),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := o.Dial(ctx, address)
			if err != nil {
				return nil, err
			}
			if o.Wrap != nil {
				conn = o.Wrap(conn)
			}
			socket := &countedConn{conn, &c.reads}
			c.socket.Store(socket)
			return socket, nil
		}),
		experimental.WithBufferPool(&buffers),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: 2 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithInitialWindowSize(windowBytes),
		grpc.WithInitialConnWindowSize(4 * windowBytes),
		grpc.WithReadBufferSize(bufferBytes),
		grpc.WithWriteBufferSize(bufferBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
	}
	if o.Headers != nil {
		options = append(options, grpc.WithPerRPCCredentials(headers(o.Headers)))
	}
	var err error
	c.ClientConn, err = grpc.NewClient("passthrough:///"+address, options...)
	return c, err
}

// Address returns the address that was dialled.
func (c *Conn) Address() string { return c.address }

// Reset drops the socket, so that the next call dials again. After a partition
// that is much quicker than TCP's own retransmissions.
func (c *Conn) Reset() {
	if socket := c.socket.Load(); socket != nil {
		_ = socket.Close() // it may be closed already
	}
}

type countedConn struct {
	net.Conn
	reads *atomic.Uint64
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.reads.Add(1)
	}
	return n, err
}

type headers func() map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h(), nil
}

func (headers) RequireTransportSecurity() bool { return false }

// NewServer returns a gRPC server whose settings match [Dial]'s.
func NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.ForceServerCodecV2(newCodec()),
		experimental.BufferPool(&buffers),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.NumStreamWorkers(64),
		grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.InitialWindowSize(windowBytes),
		grpc.InitialConnWindowSize(4*windowBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second}),
	)...)
}
