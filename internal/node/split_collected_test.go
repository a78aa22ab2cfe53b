package node_test

import (
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestARangeThatHasBeenCollectedCanBeSplit(t *testing.T) {
	t.Parallel()
	ctx, kv := deadline(t), through(t, nodetest.Start(t, 1))
	must(kv.Put(ctx, "k", nil))
	must(kv.Collect(ctx, "k", must(kv.Put(ctx, "k", nil)).Timestamp))
	split, err := kv.Split(ctx, "k")
	if ranges := must(kv.Ranges(ctx)).Ranges; err != nil || len(ranges) != 2 || ranges[1].Id != split.RangeId {
		t.Fatalf("the split gave %v, %v, and the ranges are %v", split, err, ranges)
	}
}
