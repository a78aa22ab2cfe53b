package txn_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

// Each file in testdata runs on a real cluster, with all its keys in one range and
// again with a range for each. A line is "WHO[@NODE] STATEMENT [-> ANSWER [| ANSWER]]", or:
//
//	wait       until the uncertainty interval of all that has begun is over
//	lag        the slow node hears the others late from here on, so its clock stays behind
//	sometimes  the file shows what can happen: it needs many ranges, and may take several runs
//
// The fast node leads every range but that of b, which the slow one leads.

const maxOffset = 1500 * time.Millisecond

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

type transcript struct {
	ctx     context.Context
	nodes   map[string]*client.Client
	prefix  string
	open    map[string]*client.Tx
	commits map[string]hlc.Timestamp
}

func TestTranscripts(t *testing.T) {
	for _, layout := range []string{"one range", "many ranges"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			c := nodetest.Start(t, 3, func(i int, cfg *node.Config) {
				if cfg.MaxOffset = maxOffset; i == 2 {
					cfg.ClockSkew = -maxOffset / 2
				}
			})
			nodes := map[string]*client.Client{}
			for name, i := range map[string]int{"fast": 0, "": 1, "slow": 2} {
				nodes[name] = must(client.New(client.Config{Endpoints: c.Addresses()[i : i+1], OnlyEndpoints: true}))
				t.Cleanup(func() { check(nodes[name].Close()) })
			}
			for _, path := range must(filepath.Glob("testdata/*.txt")) {
				lines := strings.Split(string(must(os.ReadFile(path))), "\n")
				runs := 1
				if slices.Contains(lines, "sometimes") {
					runs = map[string]int{"many ranges": 10}[layout]
				}
				var err error
				for run := 0; run < runs && (run == 0 || err != nil); run++ {
					tr := transcript{t.Context(), nodes, fmt.Sprintf("%s/%d/", path, run), map[string]*client.Tx{}, map[string]hlc.Timestamp{}}
					if layout == "many ranges" {
						tr.spread()
					}
					err = tr.run(lines)
				}
				if err != nil {
					t.Errorf("%s:%v", path, err)
				}
			}
		})
	}
}

func (tr *transcript) spread() {
	for _, key := range []string{"a", "b", "c"} {
		must(tr.nodes[""].Split(tr.ctx, tr.prefix+key))
	}
	for key, leader := range map[string]string{"a": "n1", "b": "n3", "c": "n1"} {
		must(tr.nodes[""].Transfer(tr.ctx, tr.prefix+key, leader))
	}
}

func (tr *transcript) run(lines []string) error {
	defer func() { check(tr.nodes["slow"].SetNetwork(tr.ctx, false, 0)) }()
	for i, line := range lines {
		statement, want, _ := strings.Cut(line, " -> ")
		switch words := strings.Fields(statement); {
		case len(words) == 0 || words[0] == "#" || line == "sometimes":
		case line == "wait":
			must(tr.nodes["fast"].Put(tr.ctx, "wait", nil, client.Strict()))
		case line == "lag":
			check(tr.nodes["slow"].SetNetwork(tr.ctx, false, 300*time.Millisecond))
		default:
			got, err := tr.do(words[0], words[1], words[2:])
			if errors.Is(err, client.ErrConflict) {
				got = "conflict"
			} else if err != nil {
				got = err.Error()
			}
			if !slices.Contains(strings.Split(want, " | "), got) {
				return fmt.Errorf("%d: %s: got %q", i+1, line, got)
			}
		}
	}
	return nil
}

func (tr *transcript) do(who, verb string, args []string) (string, error) {
	name, through, _ := strings.Cut(who, "@")
	kv, options := tr.nodes[through], []client.Option{client.WithSession(client.NewSession())}
	if verb == "strict" {
		options = append(options, client.Strict())
	}
	if tr.open[name] == nil {
		tr.open[name] = kv.Begin(options...)
	}
	tx, scan := tr.open[name], kv.Scan(tr.ctx, client.Prefix(tr.prefix), client.At(tr.commits[name]))
	switch verb {
	case "strict":
		return "", nil
	case "put":
		return "", tx.Put(tr.prefix+args[0], []byte(args[1]))
	case "del":
		return "", tx.Delete(tr.prefix + args[0])
	case "abort":
		tx.Abort(tr.ctx)
		return "", nil
	case "commit":
		result, err := tx.Commit(tr.ctx)
		tr.commits[name] = result.Timestamp
		return "ok", err
	case "get":
		item, err := tx.Get(tr.ctx, tr.prefix+args[0])
		if errors.Is(err, client.ErrNotFound) {
			return "(none)", nil
		}
		return string(item.Value), err
	case "scan":
		scan = tx.Scan(tr.ctx, client.Prefix(tr.prefix))
	case "scan-at-commit":
	default:
		return "", fmt.Errorf("unknown statement %q", verb)
	}
	var pairs []string
	for item, err := range scan {
		if err != nil {
			return "", err
		}
		pairs = append(pairs, strings.TrimPrefix(item.Key, tr.prefix)+"="+string(item.Value))
	}
	return cmp.Or(strings.Join(pairs, " "), "(none)"), nil
}
