package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// portRole is one of a node's ports, as an offset from its first.
type portRole int

const (
	clientPort portRole = iota
	peerPort
	httpPort
	portsPerNode = iota
)

// The range is below the ephemeral ports, so that no outgoing connection takes a
// port between its check and its use, and below those of the end-to-end tests.
const lowestPort, highestPort = 12000, 21000

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// freePorts returns the first of n free ports in a row.
func freePorts(n int) (first int, err error) {
	for range 100 {
		first = lowestPort + rand.N(highestPort-lowestPort-n)
		if err = tryPorts(first, n); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("finding %d free ports: %w", n, err)
}

func tryPorts(first, n int) error {
	for port := first; port < first+n; port++ {
		tcp, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return err
		}
		udp, err := net.ListenPacket("udp", loopback(port))
		if err == nil {
			err = udp.Close()
		}
		if err = errors.Join(err, tcp.Close()); err != nil {
			return err
		}
	}
	return nil
}
