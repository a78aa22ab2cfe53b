// Package check judges what clients saw against the promises in docs/guarantees.md. It
// makes no calls and injects no faults. Package lists does the same for transactions.
//
// A test fills in the parts of a [History] that its traffic has, and calls
// [History.Verify]. That names each broken promise and saves the history, which can be
// checked again:
//
//	go test ./test/check -run Saved -history FILE
//
// The store's timestamps are never the only evidence. Each value is written once, so it
// names its writer, and each call has a start and an end on the test's own clock.
package check
