// Package state is a range's replicated state machine, and the layout of its
// keys in Pebble.
//
// A [Machine] applies log entries. It reads no clock and no network: each
// command brings the stamp that its leader gave it, so every replica computes
// the same versions and the same results. For the entry
//
//	stamp 10  put a=1             ticket c/0/7
//	stamp 11  put a=2 if absent   ticket c/1/3
//	stamp 12  put a=1             ticket c/0/7, a retry
//
// one Pebble batch takes the version a@10, the request record of client c (lane
// 0 landed at 10, lane 1 failed its condition), and the entry's index. The retry
// writes nothing, and is answered "landed at 10".
//
// Pebble runs without a write-ahead log. A crash takes it back to its last
// flush, index and data together, and the Raft log replays the rest.
package state
