package client

import (
	"context"
	"net"

	"google.golang.org/grpc/credentials"
)

// Config says how to reach a cluster.
type Config struct {
	// Endpoints are nodes' HOST:PORT addresses, nearest first.
	Endpoints []string
	// OnlyEndpoints keeps the client from connecting to a leader that is not
	// among them. Each call then goes through an endpoint.
	OnlyEndpoints bool
	// Credentials secure the connections. Nil is plain TCP.
	Credentials credentials.TransportCredentials
	// Dial opens each connection to a node's HOST:PORT. Nil is the machine's TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// Client is a connection to one cluster. It is safe for concurrent use, and
// concurrent calls travel in batches, so share one.
type Client struct {
	router  *router
	session Session
}

// New returns a client, which connects on first use.
func New(cfg Config) (*Client, error) {
	r, err := newRouter(cfg)
	if err != nil {
		return nil, newError(err)
	}
	return &Client{router: r}, nil
}

// Close ends the connections, and with them the calls in progress.
func (c *Client) Close() error { return c.router.close() }

// Session returns the session of the calls that are not given one.
func (c *Client) Session() *Session { return &c.session }
