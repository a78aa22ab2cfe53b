// Config keeps a live copy of some settings, changes them, and undoes a bad change.
// docs/guide-config.md explains it.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/examples/internal/example"
)

func main() { example.Main(run) }

const prefix = "example/config/"

// change sets several settings at once, with who did it. History keeps that as the audit trail.
func change(ctx context.Context, c *client.Client, author string, settings map[string]string) (client.WriteResult, error) {
	writes := []client.Version{{Key: prefix + "author", Value: []byte(author)}}
	for name, value := range settings {
		writes = append(writes, client.Version{Key: prefix + name, Value: []byte(value)})
	}
	return c.WriteIf(ctx, nil, writes)
}

func run(ctx context.Context, c *client.Client) error {
	good, err := change(ctx, c, "deploy", map[string]string{"pool": "10", "timeout": "5s"})
	if err != nil {
		return err
	}
	bad, err := change(ctx, c, "tuning", map[string]string{"pool": "0", "timeout": "1ms"})
	if err != nil {
		return err
	}
	for d, err := range c.Diff(ctx, client.Prefix(prefix), good.Timestamp) {
		if err != nil {
			return err
		}
		// Before is nil for a key that was added, and After for one that was deleted.
		fmt.Printf("changed %s: %s -> %s\n", strings.TrimPrefix(d.Key, prefix), d.Before.Value, d.After.Value)
	}
	undone, err := c.Revert(ctx, client.Prefix(prefix), good.Timestamp, client.IfUnchangedSince(bad.Timestamp))
	if err != nil {
		return err
	}

	// A service does this for as long as it runs, without From.
	settings := map[string]string{}
	for e, err := range c.Watch(ctx, client.Prefix(prefix), client.Initial(), client.From(good.Timestamp)) {
		switch name := strings.TrimPrefix(e.Key, prefix); {
		case err != nil:
			return err
		case e.Superseded: // a backfill that changes only the past
		case e.Type == client.EventPut:
			settings[name] = string(e.Value)
		default:
			delete(settings, name)
		}
		if e.Last { // never half of a change
			if fmt.Println("in force:", settings); e.Timestamp == undone.Timestamp {
				break
			}
		}
	}
	return nil
}
