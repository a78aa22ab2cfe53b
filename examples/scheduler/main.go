// Scheduler runs a job on exactly one of two workers, and shows that one which has lost
// the lock can do no harm. docs/guide-scheduler.md explains it.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/examples/internal/example"
)

func main() { example.Main(run) }

const lockName, counter = "example/scheduler", "example/scheduler/runs"

// work runs the job a few times. A real worker goes on until lock.Context() ends, and
// then waits for the lock again.
func work(c *client.Client, name string, lock *client.Lock) error {
	for range 2 {
		// The context stops a worker that knows it has lost the lock, and the fence one that does not.
		if _, err := c.Increment(lock.Context(), counter, 1, client.Fenced(lock.Fence)); err != nil {
			return err
		}
		fmt.Println(name, "ran the job")
	}
	return nil
}

func run(ctx context.Context, c *client.Client) error {
	first, err := c.Lock(ctx, lockName, client.Owner("first"), client.TTL(3*time.Second))
	if err != nil {
		return err
	}
	standby := make(chan error)
	go func() {
		second, err := c.Lock(ctx, lockName, client.Owner("second")) // it waits here
		if err == nil {
			err = errors.Join(work(c, "second", second), second.Unlock(ctx))
		}
		standby <- err
	}()
	if err := work(c, "first", first); err != nil {
		return err
	}

	// As if the first had been paused for longer than its TTL.
	if err := c.ForceUnlock(ctx, first.Fence); err != nil {
		return err
	}
	if err := <-standby; err != nil {
		return err
	}
	_, err = c.Increment(ctx, counter, 1, client.Fenced(first.Fence))
	fmt.Println("first is fenced:", errors.Is(err, client.ErrFenced))
	<-first.Context().Done()
	fmt.Println("first has stopped")
	return nil
}
