// Package client is the Go client of Tidemark.
//
//	c, err := client.New(client.Config{Endpoints: []string{"127.0.0.1:7420"}})
//	...
//	first, err := c.Put(ctx, "colour", []byte("red"))
//	_, err = c.Put(ctx, "colour", []byte("blue"))
//	item, err := c.Get(ctx, "colour")                            // blue
//	item, err = c.Get(ctx, "colour", client.At(first.Timestamp)) // red
//
// Keys are strings of arbitrary bytes. The caller may keep and change whatever a
// call returns.
//
// A call is retried, on any endpoint, until its context ends, so give it a
// deadline. However often it is sent, a write takes effect at most once: it
// succeeds, fails having written nothing, or fails with [ErrUnknownOutcome].
//
// Every call belongs to a [Session], which reads its own writes and never goes
// back in time, on any replica.
package client
