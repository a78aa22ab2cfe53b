package client_test

import (
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func merge(t *testing.T, s *client.Session, token string) {
	t.Helper()
	if err := s.Merge(token); err != nil {
		t.Fatal(err)
	}
}

func TestMergeKeepsTheHigherToken(t *testing.T) {
	low, high := kvpb.Token{Timestamp: 1, Cluster: 7}.String(), kvpb.Token{Timestamp: 2, Cluster: 7}.String()
	s := client.NewSession()
	for _, token := range []string{low, high, low, ""} {
		merge(t, s, token)
	}
	wantError(t, s.Merge(high[1:]), client.ErrBadToken)
	wantError(t, s.Merge(kvpb.Token{Timestamp: 3, Cluster: 8}.String()), client.ErrBadToken)
	if s.Token() != high {
		t.Errorf("token = %s; want %s", s.Token(), high)
	}
}

func TestEveryAnswerAdvancesItsSession(t *testing.T) {
	c, ctx := connect(t, nodetest.Start(t, 1).Addresses()...), patient(t)
	past := must(c.Put(ctx, "k", nil))(t)
	s := client.NewSession()
	in, floor := client.WithSession(s), past.Timestamp
	advanced := func(by string, err, want error) {
		t.Helper()
		wantError(t, err, want)
		token := must(kvpb.ParseToken(s.Token()))(t)
		if token.Timestamp <= floor {
			t.Errorf("%s left the session at %v", by, token.Timestamp)
		}
		floor = token.Timestamp
	}
	advanced("a put", failure(c.Put(ctx, "k", nil, in)), nil)
	advanced("a miss", failure(c.Get(ctx, "missing", in)), client.ErrNotFound)
	advanced("a failed condition", failure(c.Put(ctx, "k", nil, client.IfAbsent(), in)), client.ErrConditionFailed)
	advanced("an empty scan", failure(collect(c.Scan(ctx, client.Prefix("z"), in))), nil)
	advanced("a backfill", failure(c.Put(ctx, "old", nil, client.At(past.Timestamp), client.Backfill(), in)), nil)
	if c.Session().Token() != past.Token {
		t.Error("calls in another session moved the client's own")
	}
}

func TestTokenCarriesAWriteToAFollower(t *testing.T) {
	addresses := nodetest.Start(t, 3).Addresses() // the first leads
	writer, reader, ctx := connect(t, addresses[0]), connect(t, addresses[1]), patient(t)
	for range 50 {
		wrote := must(writer.Increment(ctx, "n", 1))(t)
		merge(t, reader.Session(), writer.Session().Token())
		if got := must(reader.Get(ctx, "n", client.MaxStaleness(time.Hour)))(t); got.Timestamp != wrote.Timestamp {
			t.Fatalf("read the version at %v after writing at %v", got.Timestamp, wrote.Timestamp)
		}
	}
}

func TestBadTokenFailsCallsUntilReset(t *testing.T) {
	c, ctx := connect(t, nodetest.Start(t, 1).Addresses()...), patient(t)
	forged := must(kvpb.ParseToken(must(c.Put(ctx, "k", nil))(t).Token))(t)
	forged.Timestamp++
	foreign := kvpb.Token{Timestamp: 1, Cluster: forged.Cluster + 1}
	for _, token := range []kvpb.Token{forged, foreign} {
		c.Session().Reset()
		merge(t, c.Session(), token.String())
		wantError(t, failure(c.Get(ctx, "k")), client.ErrBadToken)
		wantError(t, failure(c.Put(ctx, "k", nil)), client.ErrBadToken)
	}
	c.Session().Reset()
	must(c.Get(ctx, "k"))(t)
}
