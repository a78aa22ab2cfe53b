package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestErrorsMatchTheirReasons(t *testing.T) {
	c, ctx := connect(t, nodetest.Start(t, 1).Addresses()...), patient(t)
	first := must(c.Put(ctx, "k", []byte("text")))(t)

	miss, err := c.Get(ctx, "missing")
	if wantError(t, err, client.ErrNotFound); miss.Read.Timestamp < first.Timestamp {
		t.Errorf("a miss has the read info %+v", miss.Read)
	}
	wantError(t, failure(c.Put(ctx, "k", nil, client.IfAbsent())), client.ErrConditionFailed)
	wantError(t, failure(c.Delete(ctx, "k", client.IfVersion(first.Timestamp-1))), client.ErrConditionFailed)
	wantError(t, failure(c.Put(ctx, "k", nil, client.At(first.Timestamp-1))), client.ErrTimestampRefused)
	wantError(t, failure(c.Get(ctx, "k", client.At(first.Timestamp.Add(time.Hour)))), client.ErrTimestampRefused)
	wantError(t, failure(c.Increment(ctx, "k", 1)), client.ErrInvalid)
	wantError(t, failure(c.Put(within(t, 100*time.Millisecond), "k", nil, client.Strict())), client.ErrUnknownOutcome, context.DeadlineExceeded)

	_, err = c.Import(ctx, []client.Version{{Key: "a"}, {Key: ""}})
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Item != 2 {
		t.Errorf("error = %#v; want one that names item 2", err)
	}
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	wantError(t, failure(c.Get(ctx, "k")), client.ErrInvalid)
}

func TestUnreachableMeansNothingWasWritten(t *testing.T) {
	c := connect(t, closedAddress(t))
	wantError(t, failure(c.Put(within(t, 100*time.Millisecond), "k", nil)), client.ErrUnavailable, context.DeadlineExceeded)
	wantError(t, failure(c.Get(within(t, 100*time.Millisecond), "k")), client.ErrUnavailable, context.DeadlineExceeded)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, failure(c.Put(cancelled, "k", nil)), client.ErrUnavailable, context.Canceled)
}

func TestBadCallsAreRefusedUnsent(t *testing.T) {
	c, ctx := connect(t, closedAddress(t)), within(t, time.Second)
	for name, err := range map[string]error{
		"no endpoints":        failure(client.New(client.Config{})),
		"no port":             failure(client.New(client.Config{Endpoints: []string{"localhost"}})),
		"empty key":           failure(c.Get(ctx, "")),
		"long value":          failure(c.Put(ctx, "k", make([]byte, kvpb.MaxValueBytes+1))),
		"empty import":        failure(c.Import(ctx, nil)),
		"limit on a get":      failure(c.Get(ctx, "k", client.Limit(1))),
		"at on a delete":      failure(c.Delete(ctx, "k", client.At(1))),
		"reverse history":     failure(collect(c.History(ctx, client.Span{}, client.Reverse()))),
		"condition on a span": failure(c.DeleteSpan(ctx, client.Span{}, client.IfVersion(1))),
		"zero option":         failure(c.Get(ctx, "k", client.Option{})),
		"zero at":             failure(c.Get(ctx, "k", client.At(0))),
		"zero version":        failure(c.Put(ctx, "k", nil, client.IfVersion(0))),
		"negative staleness":  failure(c.Get(ctx, "k", client.MaxStaleness(-time.Second))),
		"tiny staleness":      failure(c.Get(ctx, "k", client.MaxStaleness(time.Microsecond))),
		"zero limit":          failure(collect(c.Scan(ctx, client.Span{}, client.Limit(0)))),
		"empty request ID":    failure(c.Put(ctx, "k", nil, client.RequestID(""))),
		"nil session":         failure(c.Put(ctx, "k", nil, client.WithSession(nil))),
		"ambiguous fault":     connect(t, closedAddress(t), "127.0.0.1:1").SetClockSkew(ctx, time.Second),
	} {
		if !errors.Is(err, client.ErrInvalid) {
			t.Errorf("%s: error = %v; want ErrInvalid", name, err)
		}
	}
}

func TestPrefix(t *testing.T) {
	for prefix, end := range map[string]string{"": "", "a": "b", "a\x7f": "a\x80", "a\xff\xff": "b", "\xff": "", "\xfe": "\xff"} {
		if got := client.Prefix(prefix); got != (client.Span{Start: prefix, End: end}) {
			t.Errorf("Prefix(%q) = %q; want the end %q", prefix, got, end)
		}
	}
}

func TestPaging(t *testing.T) {
	c, ctx := connect(t, nodetest.Start(t, 1).Addresses()...), patient(t)
	value := bytes.Repeat([]byte("v"), 100<<10) // about ten to a page
	var keys []string
	var versions []client.Version
	for i := range 35 {
		keys = append(keys, fmt.Sprintf("k%02d", i))
		versions = append(versions, client.Version{Key: keys[i], Value: value})
	}
	first := must(c.Import(ctx, versions))(t)
	must(c.Import(ctx, versions))(t)
	scan := func(options ...client.ReadOption) (keys []string) {
		for _, item := range must(collect(c.Scan(ctx, client.Prefix("k"), options...)))(t) {
			keys = append(keys, item.Key)
		}
		return keys
	}

	backwards := slices.Clone(keys)
	slices.Reverse(backwards)
	if got := scan(client.Limit(25), client.PageTimeout(10*time.Second)); !slices.Equal(got, keys[:25]) {
		t.Errorf("with a limit: %q", got)
	}
	if got := scan(client.Reverse()); !slices.Equal(got, backwards) {
		t.Errorf("in reverse: %q", got)
	}
	if got := must(collect(c.History(ctx, client.Prefix("k"))))(t); len(got) != 70 || got[69].Timestamp != first.Timestamp {
		t.Errorf("the history has %d versions; want 70, the oldest last", len(got))
	}
	if got := must(collect(c.History(ctx, client.Prefix("k"), client.From(first.Timestamp))))(t); len(got) != 35 {
		t.Errorf("the history after the first import has %d versions; want 35", len(got))
	}

	// Later pages see neither a deletion nor what the caller does to earlier items.
	var seen []string
	for item, err := range c.Scan(ctx, client.Prefix("k")) {
		if err != nil || !bytes.Equal(item.Value, value) || cap(item.Value) != len(value) {
			t.Fatalf("item %q has %d bytes in room for %d: %v", item.Key, len(item.Value), cap(item.Value), err)
		}
		clear(item.Value)
		must(c.DeleteSpan(ctx, client.Prefix("k")))(t)
		seen = append(seen, item.Key)
	}
	if !slices.Equal(seen, keys) {
		t.Errorf("across a deletion: %q", seen)
	}
	var info client.ReadInfo
	if got := scan(client.Info(&info)); len(got) != 0 || info.Timestamp <= first.Timestamp {
		t.Errorf("the emptied span has %q, read as %+v", got, info)
	}
}

func TestLinksNeitherPebbleNorRaft(t *testing.T) {
	for dependency := range strings.FieldsSeq(string(must(exec.Command("go", "list", "-deps", ".").Output())(t))) {
		if strings.Contains(dependency, "pebble") || strings.Contains(dependency, "raft") {
			t.Errorf("the client links %s", dependency)
		}
	}
}

func BenchmarkGet(b *testing.B) {
	c, ctx := connect(b, nodetest.Start(b, 1).Addresses()...), b.Context()
	must(c.Put(ctx, "k", make([]byte, 256)))(b)
	b.SetParallelism(256)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := c.Get(ctx, "k"); err != nil {
				b.Error(err)
			}
		}
	})
}
