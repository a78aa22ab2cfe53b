// Package node wires a running node together, and implements its services.
//
// A node listens at once, so that it can say what it is waiting for. It becomes a
// member (member.go) when it has a cluster, and serves clients when a majority
// has vouched for its clock.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/gateway"
	"github.com/tidemark-kv/tidemark/internal/placement"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/certs"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// drainTimeout bounds the handing over of leases when the node is stopped.
const drainTimeout = 3 * time.Second

// ErrClockViolation ends a node that was told to exit when its clock is out of bounds.
var ErrClockViolation = errors.New("the clock is out of bounds")

// Node is one server.
type Node struct {
	cfg      Config
	source   *hlc.Skewed
	faults   *rpc.Faults     // nil unless they are allowed
	identity *certs.Identity // nil without certificates
	space    *disk.Space
	newcomer *cluster.Newcomer
	member   atomic.Pointer[member] // nil until the node has a cluster
	health   *health.Server
	gates    gates

	grpcListener, httpListener net.Listener
	closers                    []func() error // run last to first
	stop                       context.CancelCauseFunc
}

// New opens a node's directory and its ports. The caller must then call Run.
func New(cfg Config) (_ *Node, err error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, source: hlc.NewSkewed(cfg.Source, cfg.ClockSkew), health: health.NewServer(), gates: newGates()}
	n.health.SetServingStatus("", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	if err := n.open(); err != nil {
		return nil, disk.Advise(errors.Join(err, n.close()), cfg.Dir)
	}
	return n, nil
}

func (n *Node) open() (err error) {
	if n.grpcListener, err = n.listen(n.cfg.Listen); err != nil {
		return err
	}
	if n.httpListener, err = n.listen(n.cfg.HTTPListen); err != nil {
		return err
	}
	self := &peerpb.Member{Name: n.cfg.Name}
	if self.Address, self.GossipAddress, err = n.cfg.advertised(n.grpcListener.Addr().(*net.TCPAddr)); err != nil {
		return err
	}
	dial := rpc.DialOptions{Dial: n.cfg.Network.Dial}
	if n.cfg.Certs == "" {
		n.cfg.Logger.Warn("running without certificates: anyone who can connect is trusted with everything")
	} else if dial.Credentials, err = n.secure(self.Address); err != nil {
		return kvpb.Invalid("--certs: %v", err)
	}
	dir, err := n.openDisk()
	if err != nil {
		return err
	}
	self.Uid = dir.Identity().Uid

	local := cluster.Local{Dir: dir, Self: self, MaxOffset: n.cfg.MaxOffset, Source: n.source, Dial: dial, Logger: n.cfg.Logger}
	if n.cfg.AllowFaults {
		n.faults = new(rpc.Faults)
		n.grpcListener, local.Dial.Wrap = n.faults.Listener(n.grpcListener), n.faults.Dialed
	}
	if n.newcomer, err = cluster.NewNewcomer(local, n.cfg.Join); err != nil {
		return err
	}
	n.closers = append(n.closers, n.newcomer.Close)
	return nil
}

// secure loads the node's certificate, and puts HTTP behind TLS.
func (n *Node) secure(advertised string) (_ credentials.TransportCredentials, err error) {
	if n.identity, err = certs.Load(n.cfg.Certs, certs.Node); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(advertised) // checked already
	if err := n.identity.Covers(host); err != nil {
		return nil, fmt.Errorf("%w: add it to `kvnode certs --hosts`, or change --advertise", err)
	}
	// The health paths need no certificate.
	n.httpListener = tls.NewListener(n.httpListener, n.identity.ServerConfig(tls.VerifyClientCertIfGiven))
	return n.identity.Credentials(), nil
}

func (n *Node) listen(address string) (net.Listener, error) {
	l, err := n.cfg.Network.Listen(address)
	if err == nil {
		n.closers = append(n.closers, func() error {
			_ = l.Close() // its server may have done so
			return nil
		})
	}
	return l, err
}

func (n *Node) close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Address returns where clients and other nodes reach gRPC.
func (n *Node) Address() string { return n.newcomer.Self.Address }

// HTTPAddress returns the address that HTTP is bound to.
func (n *Node) HTTPAddress() string { return n.httpListener.Addr().String() }

// Run serves until ctx ends, hands over the node's leases, and closes
// everything. It returns early, with the reason, if the node cannot go on.
func (n *Node) Run(ctx context.Context) error {
	// The node lives on a little after ctx, for the handover.
	life, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	n.stop = stop
	server, web := n.newServer(), n.newWebServer()
	var parts sync.WaitGroup
	parts.Go(func() { stop(server.Serve(n.grpcListener)) })
	parts.Go(func() { stop(web.Serve(n.httpListener)) })
	parts.Go(func() { n.space.Watch(life) })
	parts.Go(func() { stop(n.runMember(life)) })
	n.cfg.Logger.Info("listening", "grpc", n.Address(), "http", n.HTTPAddress(), "version", n.cfg.Version)

	select {
	case <-ctx.Done():
		n.drain(life)
		stop(nil)
	case <-life.Done():
	}
	server.Stop() // it waits for the handlers, so nothing uses the store after it
	err := web.Close()
	parts.Wait()
	err = errors.Join(err, n.close())
	if cause := context.Cause(life); !errors.Is(cause, context.Canceled) {
		err = errors.Join(cause, err)
	}
	return disk.Advise(err, n.cfg.Dir)
}

func (n *Node) drain(ctx context.Context) {
	n.health.Shutdown()
	if m := n.member.Load(); m != nil {
		ctx, cancel := context.WithTimeout(ctx, drainTimeout)
		defer cancel()
		placement.HandOver(ctx, m.store, n.cfg.Logger)
	}
}

func (n *Node) newServer() *grpc.Server {
	options := []grpc.ServerOption{grpc.UnaryInterceptor(n.checkUnary), grpc.StreamInterceptor(n.checkStream)}
	if n.identity != nil {
		options = append(options, grpc.Creds(n.identity.Credentials()))
	}
	server := rpc.NewServer(options...)
	kvpb.RegisterKVServer(server, kvService{n: n})
	kvpb.RegisterClusterServer(server, clusterService{n: n})
	kvpb.RegisterDebugServer(server, debugService{n: n})
	peerpb.RegisterPeerServer(server, peerService{n: n})
	peerpb.RegisterBootstrapServer(server, bootstrapService{n: n})
	grpc_health_v1.RegisterHealthServer(server, n.health)
	reflection.Register(server)
	return server
}

func (n *Node) statusChanged(status hlc.Status) {
	health := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if status.State.InService() {
		health = grpc_health_v1.HealthCheckResponse_SERVING
	}
	n.health.SetServingStatus("", health)
	if status.State == hlc.Violation && n.cfg.ExitOnViolation {
		n.stop(fmt.Errorf("%w: %s", ErrClockViolation, status.Reason))
	}
}

// joined returns the node's parts, or the reason why it has none yet.
func (n *Node) joined() (*member, error) {
	if m := n.member.Load(); m != nil {
		return m, nil
	}
	return nil, gateway.OutOfService(n.Address(), n.newcomer.Status())
}
