package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

const (
	// The range is below every system's ephemeral ports, so no outgoing connection
	// takes a node's port while the node is down.
	firstPort, lastPort = 21000, 32767
	portsPerBlock       = 60
	// portStep lies between nodes, as in kvnode demo.
	portStep     = 10
	portsPerNode = 3
)

// portBlock is the first of a run of ports that one test has to itself.
type portBlock int

// reservePorts finds a free block. Listening on its last port until the test ends
// keeps other tests off it, in other processes too.
func reservePorts(t *testing.T) portBlock {
	t.Helper()
	// In no fixed order, so that a client left over from another run is unlikely to find it.
	for _, i := range rand.Perm((lastPort - firstPort) / portsPerBlock) {
		first := firstPort + i*portsPerBlock
		lock, err := net.Listen("tcp", loopback(first+portsPerBlock-1))
		if err != nil {
			continue
		}
		if block := portBlock(first); block.free() {
			t.Cleanup(func() { must(t, lock.Close()) })
			return block
		}
		must(t, lock.Close())
	}
	t.Fatalf("no block of ports is free between %d and %d", firstPort, lastPort)
	return 0
}

// port returns the gRPC port of the block's node i.
func (b portBlock) port(i int) int { return int(b) + i*portStep }

func (b portBlock) free() bool {
	for node := range portsPerBlock / portStep {
		for i := range portsPerNode {
			if tryPort(b.port(node)+i) != nil {
				return false
			}
		}
	}
	return true
}

func tryPort(port int) error {
	// A child that is being forked holds a copy of each socket until it has
	// started, and that copy would keep the port from the node.
	forking.Lock()
	defer forking.Unlock()
	tcp, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	udp, err := net.ListenPacket("udp", loopback(port))
	if err == nil {
		err = udp.Close()
	}
	return errors.Join(err, tcp.Close())
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
