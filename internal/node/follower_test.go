package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

// A write that the follower lacks is within the uncertainty of a read that begins there.
func TestALaggingFollowerNeverAnswersACurrentReadItself(t *testing.T) {
	t.Parallel()
	ctx, c := deadline(t), nodetest.Start(t, 3, func(i int, cfg *node.Config) {
		if i == 0 {
			cfg.ClockSkew = 350 * time.Millisecond
		}
	})
	lead(t, c, 0)
	fast, follower := through(t, c, 0), through(t, c, 2)
	check(follower.SetNetwork(ctx, false, 100*time.Millisecond))
	for i := range 5 {
		want := fmt.Sprint(i)
		must(fast.Put(ctx, "k", []byte(want)))
		_, err := follower.Get(ctx, "k", alone(), client.LocalOnly())
		wantError(t, err, client.ErrUnavailable, "does not lead")
		if item := must(follower.GetMany(ctx, []string{"k"}, alone()))["k"]; string(item.Value) != want || item.Read.Follower {
			t.Fatalf("a snapshot that began on the follower has %q, want %q: %+v", item.Value, want, item.Read)
		}
	}
}
