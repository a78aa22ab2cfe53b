package e2e

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"
)

const (
	// patience bounds the wait for what must happen. Only a failing test uses it up.
	patience = time.Minute
	// attemptTimeout keeps one attempt from using up all the patience.
	attemptTimeout = 5 * time.Second
	pollInterval   = 20 * time.Millisecond
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// within returns a context that ends after d.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// eventually repeats attempt until it succeeds. It gives up early if the test has
// failed meanwhile, as when the node that it waits for has died.
func eventually(t *testing.T, what string, attempt func(context.Context) error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		ctx, cancel := context.WithTimeout(t.Context(), attemptTimeout)
		err := attempt(ctx)
		cancel()
		if err == nil {
			return
		}
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// awaitNone waits until count gives 0, for as long as it keeps falling.
func awaitNone(t *testing.T, what string, count func(context.Context) (int, error)) {
	t.Helper()
	for least := math.MaxInt; least > 0; {
		eventually(t, what+" to become fewer", func(ctx context.Context) error {
			left, err := count(ctx)
			if err == nil && left >= least {
				err = fmt.Errorf("%d are left", left)
			}
			if err == nil {
				least = left
			}
			return err
		})
	}
}

var began = time.Now()

// now is the test's own clock, which no fault touches.
func now() time.Duration { return time.Since(began) }
