// Package network is all that a node asks of the machine's network, so that a
// test can give it another.
package network

import (
	"context"
	"net"
)

// Network has streams that behave as TCP and packets that behave as UDP.
// Addresses are HOST:PORT, and are reported as [net.TCPAddr] and [net.UDPAddr].
type Network interface {
	Listen(address string) (net.Listener, error)
	ListenPacket(address string) (net.PacketConn, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// System returns this machine's network.
func System() Network { return system{} }

type system struct{}

func (system) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

func (system) ListenPacket(address string) (net.PacketConn, error) {
	return net.ListenPacket("udp", address)
}

func (system) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
