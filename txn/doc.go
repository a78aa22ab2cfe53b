// Package txn gives reads a consistent snapshot although clocks disagree.
//
// A current read takes its timestamp from the node that received it. That clock
// may be slow, so a version a little above the timestamp may have been
// acknowledged before the read began. With a max offset of 500 ms:
//
//	1000        1200        1300                1500
//	 │           │           │                   │
//	 timestamp   version     leader's clock,     limit
//	             of k        when first visited
//
// The version at 1200 is uncertain: it is within the limit, and the leader had it
// when the read arrived. The read moves to 1300 and runs again. A version that
// this leader stamps after 1300 was written after the read began, so one move
// per leader is enough, and the limit never moves.
package txn
