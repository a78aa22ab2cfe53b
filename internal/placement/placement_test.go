package placement

import (
	"testing"

	"github.com/tidemark-kv/tidemark/internal/replica"
)

func TestNext(t *testing.T) {
	voter := func(node uint64) replica.Follower { return replica.Follower{Node: node, Voter: true} }
	ready := func(node uint64) replica.Follower { return replica.Follower{Node: node, CaughtUp: true} }
	behind := func(node uint64) replica.Follower { return replica.Follower{Node: node} }
	for name, tc := range map[string]struct {
		followers  []replica.Follower
		candidates []uint64
		want       uint64
	}{
		"alone":                          {nil, nil, 0},
		"adds a learner":                 {nil, []uint64{2, 3}, 2},
		"adds two at a time":             {[]replica.Follower{behind(2)}, []uint64{2, 3}, 3},
		"waits for learners":             {[]replica.Follower{voter(2), behind(3)}, []uint64{2, 3, 4}, 0},
		"promotes one that caught up":    {[]replica.Follower{behind(2), ready(3)}, []uint64{2, 3}, 3},
		"does not wait for a dead one":   {[]replica.Follower{voter(2), behind(3)}, []uint64{2, 4}, 4},
		"stops at the replication count": {[]replica.Follower{voter(2), ready(3), voter(4)}, []uint64{2, 3, 4, 5}, 0},
	} {
		if got := Next(tc.followers, tc.candidates); got != tc.want {
			t.Errorf("%s: got node %d, want %d", name, got, tc.want)
		}
	}
}
