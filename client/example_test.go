package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// startNode stands in for "kvnode start", so that the examples run by themselves.
func startNode() (address string, stop func()) {
	n, err := node.New(node.Config{Dir: "/node", FS: vfs.NewMem(), Listen: "127.0.0.1:0", Name: "n1", Logger: slog.New(slog.DiscardHandler)})
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	return n.Address(), func() {
		cancel()
		check(<-done)
	}
}

// startClient returns a client of a new node, and a context for its calls.
func startClient() (ctx context.Context, c *client.Client, stop func()) {
	address, stopNode := startNode()
	c, err := client.New(client.Config{Endpoints: []string{address}})
	check(err)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	return ctx, c, func() {
		cancel()
		check(c.Close())
		stopNode()
	}
}

func Example() {
	ctx, c, stop := startClient()
	defer stop()

	first, err := c.Put(ctx, "colour", []byte("red"))
	check(err)
	_, err = c.Put(ctx, "colour", []byte("blue"))
	check(err)

	now, err := c.Get(ctx, "colour")
	check(err)
	then, err := c.Get(ctx, "colour", client.At(first.Timestamp))
	check(err)
	fmt.Printf("%s, but it was %s\n", now.Value, then.Value)
	// Output: blue, but it was red
}

func ExampleClient_Scan() {
	ctx, c, stop := startClient()
	defer stop()

	_, err := c.Import(ctx, []client.Version{
		{Key: "teams/core", Value: []byte("2")},
		{Key: "users/ada", Value: []byte("admin")},
		{Key: "users/bob", Value: []byte("guest")},
	})
	check(err)
	for item, err := range c.Scan(ctx, client.Prefix("users/")) {
		check(err)
		fmt.Printf("%s is %s\n", item.Key, item.Value)
	}
	// Output:
	// users/ada is admin
	// users/bob is guest
}

func ExampleIfVersion() {
	ctx, c, stop := startClient()
	defer stop()

	draft, err := c.Put(ctx, "page", []byte("draft"))
	check(err)
	for _, editor := range []string{"ada", "bob"} {
		_, err := c.Put(ctx, "page", []byte("by "+editor), client.IfVersion(draft.Timestamp))
		if errors.Is(err, client.ErrConditionFailed) {
			fmt.Println(editor, "must read the page again")
			continue
		}
		check(err)
		fmt.Println(editor, "saved")
	}
	// Output:
	// ada saved
	// bob must read the page again
}

func ExampleWithSession() {
	ctx, c, stop := startClient()
	defer stop()

	// One request writes, and hands its token to the browser.
	session := client.NewSession()
	_, err := c.Put(ctx, "cart/ada", []byte("1 teapot"), client.WithSession(session))
	check(err)
	cookie := session.Token()

	// The next may reach another server and another replica, and still sees the write.
	session = client.NewSession()
	check(session.Merge(cookie))
	cart, err := c.Get(ctx, "cart/ada", client.MaxStaleness(time.Minute), client.WithSession(session))
	check(err)
	fmt.Printf("%s\n", cart.Value)
	// Output: 1 teapot
}
