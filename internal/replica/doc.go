// Package replica runs a node's Raft groups: one [Replica] for each range, all
// in one [Store].
//
// A write is stamped, joins a batch, and passes three goroutines that every
// range shares:
//
//	Write ─▶ scheduler ─▶ log writer ─▶ (a majority has it) ─▶ applier ─▶ result
//	         proposes,    one sync for                         state.Machine
//	         sends        all ranges
//
// A read sends no message. It rests on the beat, which each leader sends to each
// follower every 25 ms, and which does three jobs:
//
//   - An acknowledged beat is a promise to vote for nobody else for a while. A
//     majority of promises is a lease (lease.go).
//   - It closes a timestamp, at or below which followers serve reads (closed.go).
//   - It stands in for Raft's heartbeat and election timer. Raft itself is ticked
//     only while a follower lags, so an idle range costs next to nothing.
package replica
