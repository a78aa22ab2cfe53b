// Package hlc is a hybrid logical clock: its timestamps stay close to the time
// of day, yet an effect always has a higher one than its cause.
//
// Suppose that node A's wall clock is 3 ms ahead of node B's. Timestamps are
// written as millisecond/counter:
//
//	node  physical  call           result
//	A     103       Now()          103/0
//	B     100       Update(103/0)  103/1           above its cause, though B is slow
//	B     101       Now()          103/2           the counter keeps the order
//	B     104       Now()          104/0           physical time has caught up
//	B     104       Update(900/0)  ErrTooFarAhead  beyond a max offset of 500 ms
//
// [NewClock] gives exactly that, over any physical clock. [Timestamp] is one
// uint64, and [Parse] and [ParseExpr] read its text forms.
//
// A server wants more, and gets its clock from a [Monitor]:
//
//   - Physical time runs on the monotonic clock, and follows a step of the wall
//     clock only when a majority of the members agree with it.
//   - A high-water mark is kept ahead of the clock in a [MarkStore], so that no
//     timestamp repeats after a crash.
//   - A node whose wall clock the majority outvotes (see [Agreeing]) suspends its
//     clock, and resumes by itself once it agrees again.
//
// The package does no I/O. The caller supplies the mark's storage, and passes
// each [Sample] of a peer's wall clock to [Monitor.Observe].
package hlc
