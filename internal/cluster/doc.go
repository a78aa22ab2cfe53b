// Package cluster is a node's view of the other nodes, and its way to them.
//
// The system range holds the cluster's record: members, max offset and keys.
// Each node keeps a copy on disk, so that it can check its clock before it may
// talk to anyone, and probes spread newer copies. Gossip overrides the addresses
// in it, since a node that has moved cannot change the record until it is reached.
//
// A [Newcomer] gets a node its first record, by founding or joining. [Peers] then
// keeps a link to each other member.
package cluster
