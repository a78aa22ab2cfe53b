// Logins keeps logins that expire, and checks them on the nearest node.
// docs/guide-logins.md explains it.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/examples/internal/example"
)

func main() { example.Main(run) }

// cookie is what the browser keeps. With the token, any node knows of the login at once.
type cookie struct{ id, token string }

func key(id string) string { return "example/logins/" + id }

func logIn(ctx context.Context, c *client.Client, user string, life time.Duration) (cookie, error) {
	id := rand.Text()
	result, err := c.Put(ctx, key(id), []byte(user), client.TTL(life))
	return cookie{id, result.Token}, err
}

// whoIs returns "" for a login that has ended. It may miss an end that is under a second old.
func whoIs(ctx context.Context, c *client.Client, from cookie) (user string, _ error) {
	session := client.NewSession()
	if err := session.Merge(from.token); err != nil {
		return "", err
	}
	item, err := c.Get(ctx, key(from.id), client.MaxStaleness(time.Second), client.WithSession(session))
	if errors.Is(err, client.ErrNotFound) {
		return "", nil
	}
	return string(item.Value), err
}

func run(ctx context.Context, c *client.Client) error {
	start, err := c.Now(ctx)
	if err != nil {
		return err
	}
	login, err := logIn(ctx, c, "guest", 3*time.Second)
	if err != nil {
		return err
	}
	user, err := whoIs(ctx, c, login)
	if err != nil {
		return err
	}
	fmt.Printf("logged in as %q\n", user)

	// Each expiry is one event, so this is where to clean up after a login.
	for e, err := range c.Watch(ctx, client.Key(key(login.id)), client.From(start)) {
		if err != nil {
			return err
		}
		if fmt.Println("event:", e.Type); e.Type == client.EventExpire {
			break
		}
	}
	// A read with no options is exact.
	if _, err = c.Get(ctx, key(login.id)); errors.Is(err, client.ErrNotFound) {
		fmt.Println("logged out")
		return nil
	}
	return fmt.Errorf("the login should have expired: %w", err)
}
