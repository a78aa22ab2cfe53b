package e2e

import (
	"errors"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark-kv/tidemark/client"
)

func TestAPausedLeaderWakesWithoutItsLease(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	old := c.leader()
	old.kvctl("", "put", "k", "1")
	old.wantValue("k", 1)

	// Cut off, it will have only its own clocks to tell it that the lease has ended.
	old.setNetwork(true, 0)
	old.signal(syscall.SIGSTOP)
	c.others(old)[0].kvctl("", "put", "k", "2")

	var sending, reads sync.WaitGroup
	for _, options := range [][]client.ReadOption{{freshSession()}, {freshSession(), client.Strict()}} {
		sending.Add(1)
		reads.Go(func() {
			ctx := within(t, 2*hastyTimeout)
			sending.Done()
			if item, err := old.client.Get(ctx, "k", options...); !errors.Is(err, client.ErrUnavailable) {
				t.Errorf("the old leader answered %q (error %v), want a refusal", item.Value, err)
			}
		})
	}
	sending.Wait()
	old.signal(syscall.SIGCONT)
	reads.Wait()

	old.setNetwork(false, 0)
	old.wantValue("k", 2)
}
