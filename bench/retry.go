package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
)

// retry repeats attempt, giving each a timeout, until it succeeds or ctx ends.
func retry(ctx context.Context, pause, timeout time.Duration, attempt func(context.Context) error) error {
	for {
		attemptCtx, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(attemptCtx)
		cancel()
		if err == nil {
			return nil
		}
		if rpc.Sleep(ctx, pause) != nil {
			return fmt.Errorf("gave up: %w", err)
		}
	}
}

// await waits for a step of setting up a cluster to succeed.
func await(ctx context.Context, step func(context.Context) error) error {
	return retry(ctx, 20*time.Millisecond, 10*time.Second, step)
}
