package client_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
)

// connect returns a client that talks to the endpoints alone.
func connect(t testing.TB, endpoints ...string) *client.Client {
	t.Helper()
	return open(t, client.Config{Endpoints: endpoints, OnlyEndpoints: true})
}

func open(t testing.TB, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// patient returns a context that only a hang should outlast.
func patient(t testing.TB) context.Context { return within(t, 20*time.Second) }

// must unwraps a call's result: must(c.Get(ctx, key))(t).
func must[T any](result T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
}

func failure[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("error = %v; want one that matches %q", err, target)
		}
	}
}

func collect[T any](results iter.Seq2[T, error]) (all []T, _ error) {
	for result, err := range results {
		if err != nil {
			return all, err
		}
		all = append(all, result)
	}
	return all, nil
}

func listen(t *testing.T) net.Listener { return must(net.Listen("tcp", "127.0.0.1:0"))(t) }

// closedAddress returns a loopback address that refuses connections.
func closedAddress(t *testing.T) string {
	l := listen(t)
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	return l.Addr().String()
}

// proxy stands in front of a node, and fails on demand.
type proxy struct {
	address string
	down    atomic.Bool // connections end when the node next sends something
	deaf    atomic.Bool // what the node sends is dropped
}

func newProxy(t *testing.T, node string) *proxy {
	l := listen(t)
	t.Cleanup(func() { _ = l.Close() })
	p := &proxy{address: l.Addr().String()}
	go func() {
		for {
			front, err := l.Accept()
			if err != nil {
				return
			}
			go p.relay(front, node)
		}
	}()
	return p
}

// relay ends, by closing both sides, at the first failure of either.
func (p *proxy) relay(front net.Conn, node string) {
	defer func() { _ = front.Close() }()
	back, err := net.Dial("tcp", node)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(back, front)
		_ = back.Close()
	}()
	buf := make([]byte, 64<<10)
	for err == nil {
		var n int
		if n, err = back.Read(buf); p.down.Load() {
			return
		}
		if err == nil && !p.deaf.Load() {
			_, err = front.Write(buf[:n])
		}
	}
}
