// Package gossip tells a node which of its peers are alive and where they are,
// and carries clocks between them. It is built on hashicorp/memberlist.
//
// A node needs the address of one other to find them all:
//
//	g, err := gossip.Start(gossip.Config{
//		ClusterID: clusterID,
//		Self:      gossip.Peer{ID: 3, Boot: 1, Address: "10.0.0.3:7420"},
//		Bind:      "10.0.0.3:7421",
//		Seeds:     func() []string { return []string{"10.0.0.1:7421"} },
//		Stamp:     monitor.Clock().Now,
//		Observe:   monitor.Observe,
//	})
//
// Node 3 exchanges member lists with node 1, and so learns of node 2; g.Peers()
// then lists both. Twice a second it pings one of them, and the acknowledgement
// brings that peer's wall clock and hybrid clock. If node 2 stops answering, it
// leaves the list within a few seconds. If it comes back with Boot 2 at another
// address, the new entry replaces the old at once.
//
// What gossip says is a hint. It can be late or wrong, so it may choose where to
// send a request, but never decides who is a member or who holds a lease.
package gossip
