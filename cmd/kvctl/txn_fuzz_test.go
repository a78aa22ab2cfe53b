package main

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func FuzzAScriptWritesOnlyWhatItSaysItCommitted(f *testing.F) {
	for _, script := range []string{
		"begin\nput a 'x y' 1h\nincr n -2\nget a\nscan ''\ndel z\ncommit\n",
		"\ufeff# note\r\nexpect-absent $'\\xff'\r\nput z 1\r\nabort\r\nincr n\r\ncommit",
		"put z 2\ncommit\nput z 3\nexpect a other\ncommit",
		"put z 4\nexpect-version a -5m\ncommit",
		"put z 5\nincr n 9223372036854775808\ncommit",
		"put z 6\nput '' \"\n",
		"put z 7",
	} {
		f.Add(script)
	}
	// While the target runs, nothing may be logged to f.
	endpoints := nodetest.Start(f, 1, func(_ int, cfg *node.Config) { cfg.Logger = slog.New(slog.DiscardHandler) }).Addresses()
	kv, err := client.New(client.Config{Endpoints: endpoints, OnlyEndpoints: true})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = kv.Close() }) // no call is under way
	f.Fuzz(func(t *testing.T, script string) {
		before, err := kv.Now(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var out, diagnostics bytes.Buffer
		exit := run(t.Context(), []string{"-e", endpoints[0], "-w", "json", "txn"}, streams{in: strings.NewReader(script), out: &out, err: &diagnostics})
		// On a healthy node with no other client, only the script can be at fault.
		if !slices.Contains([]int{0, 2, 4, 7}, exit) || (exit == 0) != (diagnostics.Len() == 0) {
			t.Fatalf("it exited %d: %s", exit, &diagnostics)
		}
		if exit != 0 {
			parseLines(t, diagnostics.String())[0].wantFields(t, "error")
		}
		var answers []object
		if out.Len() > 0 {
			answers = parseLines(t, out.String())
		}
		for v, err := range kv.History(t.Context(), client.Span{}, client.From(before)) {
			if err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(answers, func(o object) bool { return o["ts"] == v.Timestamp.String() && o["token"] != nil && o["key"] == nil }) {
				t.Fatalf("%q was written at %v, but it said:\n%s", v.Key, v.Timestamp, &out)
			}
		}
	})
}
