// Package raftlog stores the logs and hard states of all the Raft groups of a
// node in one sequence of files, so that they share each sync.
//
// Memory holds the term and position of every entry, and the newest entries
// themselves. Space is reclaimed a segment at a time: see [Log.Oldest].
//
// # Format
//
// Segments are named by consecutive numbers, as in 000000000000002a.log. Fixed
// integers are little-endian, and checksums are CRC-32C.
//
//	segment   "tidemlog" | version (4) | marker (8) | frame... | zeros
//	frame     marker (8) | length (8) | checksum of the records (4) | record...
//	record    kind (1) | four uvarints | body
//
//	kind       uvarints                    body
//	1 state    group, term, vote, commit
//	2 bounds   group, index, term, last
//	3 entry    group, index, term, size    checksum (4) | raftpb.Entry (size)
//	4 seal     0, 0, 0, 0
//
// A bounds record says that the group's log starts after (index, term) and
// ends at last. An entry record replaces the entries at and after its index;
// it has a checksum of its own so that it can be read without its frame.
//
// The first frame of a segment is a checkpoint: the state and bounds of every
// group, which is what allows earlier segments to be deleted. The last is a
// seal, written once the next segment exists, which is what reveals the loss of
// the newest segment, or of the end of an older one.
//
// # Recovery
//
// Each frame is synced before the next is written, so only the last can be
// torn. A bad frame with no valid one after it, in the newest segment, was
// never acknowledged: it is dropped, and the next frame is written over it. Any
// other damage is corruption, and [Open] fails.
//
// The marker is random for each segment. It lets recovery find frames beyond a
// damaged one, and keeps it from mistaking the contents of an entry for one.
package raftlog
