package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestEveryTokenWorksOnEveryNode(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	nodes := []*client.Client{through(t, c, 0), through(t, c, 1), through(t, c, 2)}
	readEverywhere := func(token, key string) {
		t.Helper()
		for _, kv := range nodes {
			session := client.NewSession()
			check(session.Merge(token))
			wantValue(t, kv, key, key, client.MaxStaleness(time.Hour), client.WithSession(session))
		}
	}
	write := func(i int, key string) string { return must(nodes[i].Put(ctx, key, []byte(key), alone())).Token }

	lead(t, c, 0)
	check(nodes[2].SetNetwork(ctx, false, 200*time.Millisecond))
	oldest := write(0, "lagging")
	readEverywhere(oldest, "lagging")

	must(nodes[0].RotateTokenKey(ctx)) // the lagging node has not heard of it
	readEverywhere(write(0, "rotated"), "rotated")
	readEverywhere(oldest, "lagging")
	check(nodes[2].SetNetwork(ctx, false, 0))

	beforeFailover := write(0, "failover")
	c.Restart(0)
	readEverywhere(beforeFailover, "failover")
	readEverywhere(write(0, "just started"), "just started")

	for range 15 {
		must(nodes[0].RotateTokenKey(ctx))
	}
	_, err := kvpb.NewKVClient(stock(t, c.Addresses()[0])).Get(ctx, &kvpb.GetRequest{Key: []byte("k"), Options: &kvpb.ReadOptions{Token: oldest}})
	wantCode(t, err, kvpb.Error_BAD_TOKEN, "retired")
}

func TestABadTokenGetsItsOwnErrorAndMovesNoClock(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 1)
	good := must(through(t, c).Put(ctx, "k", nil)).Token
	foreign := must(through(t, nodetest.Start(t, 1)).Put(ctx, "k", nil)).Token
	kv, clock := kvpb.NewKVClient(stock(t, c.Addresses()[0])), c.Node(0).Clock()

	changed := func(change func(*kvpb.Token)) string {
		token := must(kvpb.ParseToken(good))
		token.Timestamp = clock.Physical().Add(450 * time.Millisecond)
		change(&token)
		return token.String()
	}
	for words, token := range map[string]string{
		"truncated":       good[:len(good)-1],
		"checksum":        strings.ToUpper(good),
		"another cluster": foreign,
		"signature":       changed(func(*kvpb.Token) {}),
		"never this":      changed(func(t *kvpb.Token) { t.Key = 9 }),
	} {
		_, err := kv.Get(ctx, &kvpb.GetRequest{Key: []byte("k"), Options: &kvpb.ReadOptions{Token: token}})
		wantCode(t, err, kvpb.Error_BAD_TOKEN, words)
		_, err = kv.Put(ctx, &kvpb.PutRequest{Key: []byte("k"), Options: &kvpb.WriteOptions{Token: token}})
		wantCode(t, err, kvpb.Error_BAD_TOKEN, words)
	}
	// Nor does the clock on a client's frame count.
	stream := must(kv.Batch(ctx))
	body := must((&kvpb.Request{Now: &kvpb.NowRequest{}}).MarshalVT())
	check(stream.Send(&kvpb.Frame{Clock: uint64(clock.Physical().Add(450 * time.Millisecond)), Ids: []uint64{1}, Bodies: [][]byte{body}}))
	for len(must(stream.Recv()).Ids) == 0 {
		continue
	}
	if last := clock.Last(); last.Sub(clock.Physical()) > time.Millisecond {
		t.Fatalf("the clock is at %v, ahead of physical time", last)
	}
}

func TestMissesAndFailedConditionsAdvanceASession(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	kv := through(t, nodetest.Start(t, 1))
	covers := func(s *client.Session) hlc.Timestamp { return must(kvpb.ParseToken(s.Token())).Timestamp }
	written := must(kv.Put(ctx, "k", nil)).Timestamp

	missed, refused := client.NewSession(), client.NewSession()
	_, err := kv.Get(ctx, "absent", client.WithSession(missed))
	wantError(t, err, client.ErrNotFound, "")
	_, err = kv.Put(ctx, "k", nil, client.IfAbsent(), client.WithSession(refused))
	wantError(t, err, client.ErrConditionFailed, "exists")
	if covers(missed) <= written || covers(refused) <= written {
		t.Fatalf("the sessions are at %v and %v, and the write at %v", covers(missed), covers(refused), written)
	}
}
