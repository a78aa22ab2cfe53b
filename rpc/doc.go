// Package rpc is the transport between clients and nodes, and between nodes.
// The public API is in kvpb, and what nodes say to each other is in peerpb.
//
// Plain unary calls work from any language. The Go client and the nodes instead
// put their calls on one stream per connection, in batches:
//
//	callers ─▶ Channel ─▶ Outbox ══ Frame ══▶ Serve ─▶ handler
//	callers ◀─ Channel ◀══ Frame ══ Outbox ◀─ Reply ◀─┘
//
// A lone call leaves at once; calls that arrive while a frame is being sent
// share the next. Between nodes, each frame carries the sender's clock.
//
// A failed call is a *kvpb.Error. One that never left is UNAVAILABLE, and one
// whose answer was lost is OUTCOME_UNKNOWN. [Retry] keeps that difference over
// many attempts, and [Tickets] make it safe to resend a write.
package rpc
