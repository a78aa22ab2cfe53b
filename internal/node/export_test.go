package node

import (
	"google.golang.org/grpc"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/gateway"
	"github.com/tidemark-kv/tidemark/internal/replica"
)

func (n *Node) Gateway() *gateway.Gateway { return n.member.Load().gateway }

func (n *Node) Clock() *hlc.Clock { return n.member.Load().monitor.Clock() }

// Services lists what a node's server offers.
func (n *Node) Services() map[string]grpc.ServiceInfo {
	server := n.newServer()
	defer server.Stop()
	return server.GetServiceInfo()
}

func (n *Node) Replicas() []*replica.Replica { return n.member.Load().store.Replicas() }

func (n *Node) LogSize() int64 { return n.member.Load().store.LogSize() }

// AgeHolds does to the readers' holds on history what a holdPeriod would.
func (n *Node) AgeHolds() { n.member.Load().store.InUse.Age() }
