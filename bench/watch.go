package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/client"
)

const (
	idleWatches    = 10_000
	catchUpChanges = 100
)

// putToEvent times a put until a watch of all the keys has its event.
func putToEvent(ctx context.Context, c *caller) (err error) {
	if c.events == nil {
		if c.events, err = c.store.watch(ctx, keyID(0).String(), keyID(preloadedKeys).String()); err != nil {
			return err
		}
	}
	key := c.data.randomKey()
	if err := c.write(ctx, key); err != nil {
		return err
	}
	if got := <-c.events; got != key.String() {
		return fmt.Errorf("the put of %v was followed by the event %q", key, got)
	}
	return nil
}

// openIdleWatches watches spans that lie between the keys that are written.
func openIdleWatches(ctx context.Context, c *cluster) error {
	for i := range keyID(idleWatches) {
		key := (i * (preloadedKeys / idleWatches)).String()
		if _, err := c.stores[0].watch(ctx, key+"/", key+"0"); err != nil {
			return err
		}
	}
	return nil
}

// catchUp makes changes while nobody watches, and times a watch of every key from before them.
func catchUp(ctx context.Context, c *caller) error {
	kv := c.store.(*tidemarkStore).leader
	from, err := kv.Now(ctx)
	for i := 0; i < catchUpChanges && err == nil; i++ {
		err = c.write(ctx, c.data.randomKey())
	}
	if err != nil {
		return err
	}
	c.began = time.Now()
	left := catchUpChanges
	for _, err := range kv.Watch(ctx, client.Span{}, client.From(from)) {
		if left--; left == 0 || err != nil {
			return err
		}
	}
	return nil
}
