package e2e

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/test/check"
)

// leastSuccesses is how often each kind of call must succeed for a run to mean something.
const leastSuccesses = 20

// tally counts calls by kind. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex // guards counts
	counts map[string]int
}

func (t *tally) add(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[kind]++
}

func (t *tally) of(kind string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[kind]
}

// below returns those of the kinds that were counted fewer than least times.
func (t *tally) below(least int, kinds []string) []string {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return t.of(kind) >= least })
}

// wantSuccesses fails the test if a kind of call succeeded too rarely. Traffic must have stopped.
func (c *cluster) wantSuccesses(least int, kinds []string) {
	c.t.Helper()
	c.t.Logf("calls: %v", c.successes.counts)
	for _, kind := range c.successes.below(least, kinds) {
		c.t.Errorf("there were only %d of %q, want at least %d", c.successes.of(kind), kind, least)
	}
}

// keyKinds returns what traffic with these verbs must get done.
func keyKinds(verbs ...check.Verb) []string {
	kinds := []string{string(check.ConditionFailed)}
	for _, v := range verbs {
		kinds = append(kinds, string(v))
	}
	return kinds
}

// verify stops the traffic, and puts its record to every checker. The cluster must
// be healthy.
func (c *cluster) verify(tr *traffic, verbs ...check.Verb) []check.Operation {
	c.t.Helper()
	var h check.History
	tr.finish(&h)
	c.wantSuccesses(leastSuccesses, keyKinds(verbs...))
	must(c.t, h.Verify())
	c.verifyReplicas()
	return h.Operations
}

// verifyReplicas fails unless the replicas of every range match, the system's included.
func (c *cluster) verifyReplicas() {
	c.t.Helper()
	c.verifyRange(&kvpb.VerifyRequest{System: true})
	for end := c.verifyRange(&kvpb.VerifyRequest{}); len(end) > 0; {
		end = c.verifyRange(&kvpb.VerifyRequest{Key: end})
	}
}

func (c *cluster) verifyRange(which *kvpb.VerifyRequest) (end []byte) {
	c.t.Helper()
	// A replica that is moving takes no checksum.
	eventually(c.t, fmt.Sprintf("the checksums of {%v}", which), func(ctx context.Context) error {
		r, err := c.client.Verify(ctx, which)
		for _, replica := range r.GetReplicas() {
			if replica.Problem != "" {
				return fmt.Errorf("%s: %s", replica.Node, replica.Problem)
			}
			if !bytes.Equal(replica.Checksum, r.Replicas[0].Checksum) {
				c.t.Fatalf("replicas differ: %v", r)
			}
		}
		end = r.GetSpan().GetEnd()
		return err
	})
	return end
}
