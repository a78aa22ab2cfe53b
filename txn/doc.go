// Package txn gives reads a consistent snapshot although clocks disagree, and
// commits writes atomically in any number of ranges.
//
// # Snapshots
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
//
// A transaction that moves first checks that its earlier reads still hold.
//
// # Commits
//
// A transaction's writes wait in its client, and arrive with the spans that it
// read. If all lie in one range, one log entry checks and writes. Otherwise an
// attempt cuts them into a share for each range:
//
//  1. Every share is sent at once. Its range checks that what was read has not
//     changed and locks the keys, or records that it never will.
//  2. The transaction is committed exactly when all shares are prepared, at the
//     highest of their stamps, unless something that it read has expired by then.
//     This is the point of no return. The client is answered here, after one round of Raft.
//  3. Each share is resolved: its versions are written, and its locks go.
//
// If the coordinator dies in step 1, some shares are prepared and some never
// arrive. If it dies later, some are not resolved. Either way, a leader that finds
// an old lock asks each share "prepared? if not, never", and the answers give the
// outcome ([Decide]). They cannot change, so all who ask agree.
//
// One share is the home. It lists the others, and its range keeps the request's
// record, so a request that is resent through another node commits only once.
package txn
